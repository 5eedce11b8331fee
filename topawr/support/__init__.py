"""What any program needs: errors, messages, files, settings and devices."""
