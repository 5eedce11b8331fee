// Plays all of an episode's cameras in step. The first video that has loaded leads; with none, the clock does.
function makePlayer(root, onTime, onState) {
  const SPEEDS = [0.25, 0.5, 1, 2, 4, 8], DRIFT_S = 0.12;
  // The cameras whose codec this browser cannot play.
  const converted = new Set();
  let videos = [], base, fps, seconds = 0, now = 0, speed = 1, playing = false, lastTick;
  const usable = () => videos.filter((video) => !video.hidden);
  const address = (episode, camera) => link(`${episode}/${camera}.mp4`, { converted: converted.has(camera) });
  const probe = (source) => fetch(source, { headers: { Range: "bytes=0-0" } }).catch(() => null);
  const frame = () => Math.floor(now * fps + 0.01);

  function loadVideo(video, camera) {
    Object.assign(video, { hidden: false, isLost: false, src: address(base, camera) });
    video.nextSibling.hidden = true;
  }

  function makeFigure(name, camera) {
    const video = element("video", "", { muted: true, playsInline: true, preload: "auto", onclick: toggle });
    const figure = element("figure"), absent = element("p", "", { className: "absent", hidden: true });
    video.onloadedmetadata = () => figure.style.setProperty("--aspect", video.videoWidth / video.videoHeight);
    video.onerror = async () => {
      const tried = video.src, answer = await probe(tried);
      const fault = answer?.status === 409 ? await answer.json() : null;
      if (video.src !== tried) return;
      if (answer?.ok && !converted.has(camera) && video.error?.code !== MediaError.MEDIA_ERR_NETWORK) {
        converted.add(camera);
        return loadVideo(video, camera);
      }
      video.isLost = !answer || answer.status === 403 || video.error?.code === MediaError.MEDIA_ERR_NETWORK;
      const reason = video.isLost ? "This video waits for topawr review." : "This video cannot be played.";
      absent.textContent = fault ? `${fault.error} ${fault.remedy}` : reason;
      [video.hidden, absent.hidden] = [true, false];
    };
    figure.append(video, absent, element("figcaption", name));
    return figure;
  }

  function tick(time) {
    requestAnimationFrame(tick);
    const passed = (time - lastTick || 0) / 1000, showing = usable(), lead = showing[0];
    lastTick = time;
    const isReady = showing.every((video) => video.readyState >= 2 || video.seeking);
    const runs = playing && isReady;
    if (runs && !(lead?.paused && !lead.ended)) now = lead ? lead.currentTime : now + speed * passed;
    if (runs && (now >= seconds || lead?.ended)) {
      now = seconds + 0.5 / fps;
      set(false);
    }
    for (const video of showing.filter(({ readyState }) => readyState >= 1)) {
      if (video.playbackRate !== speed) video.playbackRate = speed;
      const wanted = Math.min(now, video.duration), plays = playing && isReady && wanted < video.duration;
      // A video that shows its last frame may say that it is at that frame's end.
      const allowed = video.ended ? 0.75 / fps : video.paused ? 0.002 : DRIFT_S * Math.max(1, speed);
      if (!video.seeking && Math.abs(video.currentTime - wanted) > allowed) video.currentTime = wanted;
      if (plays && video.paused && !video.ended) video.play().catch(() => {});  // the next episode may interrupt it
      if (!plays && !video.paused) video.pause();
    }
    if (runs) onTime(now);
  }

  function set(plays) {
    playing = plays;
    onState(playing, speed);
  }

  function seek(second) {
    now = Math.min(seconds + 0.5 / fps, Math.max(0, second));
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
    // When the frame that is shown begins.
    frameStart: () => frame() / fps,
    // To the middle of a frame. At its very start, a rounding error may show the one before.
    seekFrame: (steps) => seek((Math.max(0, frame() + steps) + 0.5) / fps),
    pause: () => set(false),
    recover: () => videos.forEach((video, camera) => video.isLost && loadVideo(video, camera)),
    changeSpeed(steps) {
      speed = SPEEDS[SPEEDS.indexOf(speed) + steps] ?? speed;
      set(playing);
    },
    load(episode, cameras, row) {
      if (videos.length !== cameras.length) root.replaceChildren(...cameras.map(makeFigure));
      videos = [...root.querySelectorAll("video")];
      [base, fps, seconds, now] = [episode, row.fps, row.seconds, 0];
      videos.forEach(loadVideo);
      set(true);
    },
    // So that the server has them ready.
    prepare: (episode) => videos.forEach((_, camera) => probe(address(episode, camera))),
  };
}
