// Plays all of an episode's cameras in step. The first video that has loaded leads; with none, the clock does.
function makePlayer(root, onTime, onState) {
  const SPEEDS = [0.25, 0.5, 1, 2, 4, 8], DRIFT_S = 0.12;
  // The cameras whose codec this browser cannot play.
  const converted = new Set();
  let videos = [], seconds = 0, now = 0, speed = 1, playing = false, lastTick;
  const usable = () => videos.filter((video) => !video.hidden);
  const address = (base, camera) => `${base}/${camera}.mp4${converted.has(camera) ? "?converted=true" : ""}`;

  function makeFigure(name, camera) {
    const video = element("video", "", { muted: true, playsInline: true, preload: "auto", onclick: toggle });
    const figure = element("figure"), absent = element("p", "", { className: "absent", hidden: true });
    video.onloadedmetadata = () => figure.style.setProperty("--aspect", video.videoWidth / video.videoHeight);
    video.onerror = async () => {
      const tried = video.src, answer = await fetch(tried, { headers: { Range: "bytes=0-0" } }).catch(() => null);
      const fault = answer?.status === 409 ? await answer.json() : null;
      if (video.src !== tried) return;
      if (answer?.ok && !tried.includes("?")) {
        converted.add(camera);
        video.src = `${tried}?converted=true`;
        return;
      }
      absent.textContent = fault ? `${fault.error} ${fault.remedy}` : "This video cannot be played.";
      [video.hidden, absent.hidden] = [true, false];
    };
    figure.append(video, absent, element("figcaption", name));
    return figure;
  }

  function tick(time) {
    requestAnimationFrame(tick);
    const passed = (time - lastTick || 0) / 1000, own = usable(), lead = own[0];
    lastTick = time;
    const isReady = own.every((video) => video.readyState >= 2 || video.seeking);
    const runs = playing && isReady;
    if (runs && !(lead?.paused && !lead.ended)) now = lead ? lead.currentTime : now + speed * passed;
    if (runs && (now >= seconds || lead?.ended)) {
      now = seconds;
      set(false);
    }
    for (const video of own.filter((each) => each.readyState >= 1)) {
      if (video.playbackRate !== speed) video.playbackRate = speed;
      const wanted = Math.min(now, video.duration), plays = playing && isReady && wanted < video.duration;
      const allowed = video.paused ? 0.002 : DRIFT_S * Math.max(1, speed);
      if (!video.seeking && Math.abs(video.currentTime - wanted) > allowed) video.currentTime = wanted;
      if (plays && video.paused) video.play().catch(() => {});  // the next episode may interrupt it
      if (!plays && !video.paused) video.pause();
    }
    if (runs) onTime(now);
  }

  function set(plays) {
    playing = plays;
    onState(playing, speed);
  }

  function seek(second) {
    now = Math.min(seconds, Math.max(0, second));
    for (const video of usable()) if (video.readyState >= 1 && (playing || !video.seeking)) video.currentTime = now;
    onTime(now);
  }

  function toggle() {
    if (!playing && now >= seconds) seek(0);
    set(!playing);
  }

  requestAnimationFrame(tick);
  return {
    seek, toggle,
    now: () => now,
    pause: () => set(false),
    changeSpeed(steps) {
      speed = SPEEDS[SPEEDS.indexOf(speed) + steps] ?? speed;
      set(playing);
    },
    load(base, cameras, length) {
      if (videos.length !== cameras.length) root.replaceChildren(...cameras.map(makeFigure));
      videos = [...root.querySelectorAll("video")];
      videos.forEach((video, camera) => {
        [video.hidden, video.nextSibling.hidden, video.src] = [false, true, address(base, camera)];
      });
      [seconds, now] = [length, 0];
      set(true);
    },
    // So that the server has them ready.
    prepare: (base) => videos.forEach((_, camera) => fetch(address(base, camera), { headers: { Range: "bytes=0-0" } }).catch(() => {})),
  };
}
