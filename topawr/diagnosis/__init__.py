"""Why trials failed, and what to do about it. All of it comes from pictures and joints."""
