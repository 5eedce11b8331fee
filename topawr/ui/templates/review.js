"use strict";
const $ = (selector) => document.querySelector(selector);
{% include "viewer.js" %}
{% include "player.js" %}
{% include "episodes.js" %}

const POLL_MS = 500, DRAG_PX = 6, DONE = { cut: "cut", restore: "restored", unmark: "unmarked" };
// `shown` is the chosen episode's row with its details. `begun` is the first end of a stretch that is being marked.
let overview, shown, begun = null, changes = Promise.resolve(), toastTimer;
const curves = makeCurves($("#episode")), list = makeEpisodeList(choose);
const player = makePlayer($("#cameras"), point, (playing, speed) => {
  $("[data-do=play] span").textContent = playing ? "Pause" : "Play";
  $("#speed").value = `${speed}×`;
});
const rowOf = (number) => overview.episodes.find((row) => row.episode === number);
const addressOf = (number) => `/${overview.dataset}/episodes/${number}`;

async function ask(address, content) {
  const sent = content && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) };
  const answer = await fetch(address, sent).catch(() => {
    throw new Error("topawr review has stopped, so nothing can be saved. Start it again; this page then goes on.");
  });
  if (answer.ok) return answer.status === 204 ? null : answer.json();
  const fault = await answer.json().catch(() => ({}));
  throw Object.assign(new Error(fault.error ? `${fault.error} ${fault.remedy}` : "That failed. The terminal says why."), { refused: true });
}

function say(text, isFault = false) {
  Object.assign($("#toast"), { textContent: text, className: isFault ? "fault" : "", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => { $("#toast").hidden = true; }, isFault ? 8000 : 2500);
}
const complain = (error) => say(error.message, true);

function point(second) {
  if (!shown) return;
  curves.point(second);
  $("#time").value = `${second.toFixed(1)} of ${shown.seconds.toFixed(1)} s`;
  $("#joints .cursor").style.translate = `${curves.x(second)}px`;
  if (begun) curves.select([begun.second, second].sort((a, b) => a - b));
}

function drawJoints() {
  if (!shown?.joints) return;
  const axis = makeTimeAxis($("#joints"), shown.seconds), y = (share) => 3 + ($("#joints").clientHeight - 6) * (1 - share);
  const lines = (part) => shown.joints.map((joint, n) => shape("polyline", { class: `${part} s${n % 6}`, points: axis.points(joint[part], y) }));
  $("#joints g").replaceChildren(...lines("command"), ...lines("measured"));
  const names = shown.joints.slice(0, 14).map((joint, n) => element("span", joint.name, { className: `s${n % 6}` }));
  const isCommanded = shown.joints.some((joint) => joint.command.length);
  $("#joint-names").replaceChildren(...names, element("i", isCommanded ? "Dotted: the command" : ""));
  point(player.now());
}

function draw() {
  $(".name").textContent = `Episode ${shown.episode}`;
  $(".about").textContent = shown.fault ?? shown.task;
  for (const verdict of ["good", "bad"]) $(`[data-do=${verdict}]`).ariaPressed = shown.verdict === verdict;
  curves.show(shown, Math.max(...shown.weight));
  const button = (text, onclick) => element("button", text, { className: "small", onclick });
  listNotes($(".notes"), shown, player.seek, (kind, item) => kind === "stretch"
    ? [button("Remove", () => markStretch("unmark", ...item))]
    : [
      ...(item.seconds && !item.dismissed ? [button("Cut", () => markStretch("cut", ...item.seconds))] : []),
      button(item.dismissed ? "Bring back" : "Dismiss", () => dismiss(item)),
    ]);
  point(player.now());
}

async function fetchDetails() {
  const { episode } = shown, { version } = overview, details = await ask(addressOf(episode));
  if (shown.episode !== episode || overview.version !== version) return;
  Object.assign(shown, details);
  draw();
}

async function fetchJoints() {
  const { episode } = shown, recorded = await ask(`${addressOf(episode)}/joints`);
  if (shown.episode !== episode) return;
  Object.assign(shown, recorded);
  $("#episode").classList.toggle("jointless", !shown.joints.length);
  drawJoints();
  draw();
}

function choose(number) {
  shown = { ...rowOf(number), progress: [], weight: [], left_out: [], unsure: [], notes: {} };
  $("#joints g").replaceChildren();
  begin(null);
  showView("episode");
  history.replaceState(null, "", `#${number}`);
  list.highlight(number);
  player.load(addressOf(number), overview.cameras, shown.seconds);
  draw();
  Promise.all([fetchDetails(), fetchJoints()]).catch(complain);
  setTimeout(() => shown.episode === number && neighbour(1) !== undefined && player.prepare(addressOf(neighbour(1))), 1000);
}

const neighbour = (steps) => list.numbers()[list.numbers().indexOf(shown.episode) + steps];

function take(latest) {
  if (overview && latest.dataset !== overview.dataset) return location.replace("/");
  const isFirst = !overview;
  overview = latest;
  document.title = `${latest.title} · topawr review`;
  $("#title").textContent = latest.title;
  $("#simulated").hidden = !latest.simulated;
  $("#notices").replaceChildren(...latest.notices.map((text) => element("p", text, { className: "verdict" })));
  $("[data-do=starts]").disabled = !latest.cameras.length;
  list.update(latest.episodes);
  if (isFirst) {
    list.arrange(latest.episodes);
    return choose(rowOf(parseInt(location.hash.slice(1)))?.episode ?? list.numbers()[0]);
  }
  Object.assign(shown, rowOf(shown.episode));
  draw();
  return fetchDetails();
}

// Changes and polls go one after another, so that an old answer never replaces a newer one.
const inTurn = (work) => (changes = changes.then(work).catch(complain));

async function poll() {
  await inTurn(async () => {
    try {
      const latest = await ask(`/overview?since=${overview?.version ?? ""}`);
      $("#lost").hidden = true;
      if (latest) await take(latest);
    } catch (error) {
      Object.assign($("#lost"), { textContent: error.message, hidden: false });
    }
  });
  setTimeout(poll, POLL_MS);
}

// Each tab undoes its own steps, also after a reload.
const undoable = () => JSON.parse(sessionStorage[overview.dataset] ?? "[]");
const keepUndoable = (steps) => { sessionStorage[overview.dataset] = JSON.stringify(steps.slice(-200)); };

// `describe` gives the change and its text. It runs in turn, and so sees the marks that the change before it made.
function change(describe) {
  const { episode } = shown;
  inTurn(async () => {
    const [content, text] = describe(rowOf(episode));
    const { before, after, overview: latest } = await ask(`/${overview.dataset}/marks`, { episode, ...content });
    if (JSON.stringify(before) !== JSON.stringify(after)) keepUndoable([...undoable(), { episode, before, after, text }]);
    say(`Saved. Episode ${episode}: ${text}.`);
    await take(latest);
  });
}

const undo = () => inTurn(async () => {
  const steps = undoable(), step = steps.pop();
  if (!step) return say("There is nothing to undo.");
  const answer = await ask(`/${overview.dataset}/marks`, { action: "undo", ...step }).catch((error) => {
    if (error.refused) keepUndoable(steps);
    throw error;
  });
  keepUndoable(steps);
  say(`Undone. Episode ${step.episode}: ${step.text}.`);
  if (shown.episode !== step.episode) choose(step.episode);
  await take(answer.overview);
});

const judge = (verdict) => change((row) => row.verdict === verdict
  ? [{ action: "verdict", verdict: null }, `no longer ${verdict}`] : [{ action: "verdict", verdict }, verdict]);

function dismiss({ dismissed, effect, ...finding }) {
  const text = `${kindName(finding.kind)} ${dismissed ? "brought back" : "dismissed"}`;
  change(() => [{ action: "dismiss", finding, dismissed: !dismissed }, text]);
}

function markStretch(action, one, other) {
  const [start, end] = [one, other].sort((a, b) => a - b), isDrawn = action !== "unmark";
  if (start === end) return say("Move to the other end of the stretch first.");
  const text = `${timesText([start, end])} ${DONE[action]}`;
  const toTheEnd = isDrawn && end >= shown.seconds;  // the last frame begins there
  change(() => [{ action, start, end: toTheEnd ? null : end }, text]);
}

function begin(stretch) {
  begun = stretch;
  curves.select(null);
  for (const [action, name] of [["cut", "Cut"], ["restore", "Restore"]]) {
    $(`[data-do=${action}] span`).textContent = `${name} ${begun ? "to" : "from"} here`;
    $(`[data-do=${action}]`).ariaPressed = begun?.action === action;
  }
}

function markFromHere(action) {
  const first = begun;
  begin(first ? null : { action, second: player.now() });
  if (first) markStretch(action, first.second, player.now());
}

function nextFinding() {
  const timed = shown.findings.filter((each) => each.seconds && !each.dismissed);
  const next = timed.find((each) => each.seconds[0] > player.now() + 0.01) ?? timed[0];
  player.pause();
  if (next) player.seek(next.seconds[0]); else say("No finding of this episode has a time.");
}

function dismissHere() {
  const open = shown.findings.filter((each) => !each.dismissed), now = player.now();
  const here = open.findLast(({ seconds }) => seconds && seconds[0] <= now && now <= seconds[1]) ?? open.find((each) => !each.seconds);
  if (here) dismiss(here); else say("There is no finding here. F goes to the next one.");
}

function showView(name) {
  [$("#episode").hidden, $("#starts").hidden] = [name !== "episode", name !== "starts"];
  $("[data-do=starts]").ariaPressed = name === "starts";
  if (name !== "starts") return;
  player.pause();
  showStarts(overview, list, choose).catch((error) => { $("#overlaid-about").textContent = error.message; });
}

async function exportDataset(dryRun) {
  const summary = $("#export pre"), go = $("[data-do=write]");
  if (dryRun) $("#export").showModal();
  [go.disabled, summary.textContent] = [true, dryRun ? "Working out what will be removed…" : "Writing the new dataset…"];
  await changes;
  try {
    summary.textContent = (await ask(`/${overview.dataset}/export`, { dry_run: dryRun })).summary;
    go.disabled = !dryRun;
  } catch (error) {
    summary.textContent = error.message;
  }
}

const step = (seconds) => { player.pause(); player.seek(player.now() + seconds); };
const ACTIONS = {
  next: () => neighbour(1) === undefined ? say("This is the last episode in the list.") : choose(neighbour(1)),
  previous: () => neighbour(-1) === undefined || choose(neighbour(-1)),
  play: player.toggle, slower: () => player.changeSpeed(-1), faster: () => player.changeSpeed(1),
  back: () => step(-0.5), forward: () => step(0.5), first: () => step(-Infinity), last: () => step(Infinity),
  frameBack: () => step(-1 / shown.fps), frameForward: () => step(1 / shown.fps),
  good: () => judge("good"), bad: () => judge("bad"), cut: () => markFromHere("cut"), restore: () => markFromHere("restore"),
  cancel: () => { begin(null); showView("episode"); }, finding: nextFinding, dismiss: dismissHere, undo,
  starts: () => overview.cameras.length && showView($("#starts").hidden ? "starts" : "episode"), filter: () => $("#filter").focus(),
  export: () => exportDataset(true), write: () => exportDataset(false), keys: () => $("#keys").showModal(),
};
const KEYS = {
  "ArrowDown": "next", "n": "next", "ArrowUp": "previous", "p": "previous", " ": "play", "-": "slower", "+": "faster", "=": "faster",
  "ArrowLeft": "back", "ArrowRight": "forward", ",": "frameBack", ".": "frameForward", "Home": "first", "End": "last",
  "g": "good", "b": "bad", "c": "cut", "r": "restore", "Escape": "cancel", "f": "finding", "d": "dismiss", "u": "undo",
  "s": "starts", "/": "filter", "e": "export", "?": "keys",
};
const REPEATING = ["next", "previous", "back", "forward", "frameBack", "frameForward"];

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key, isCommand = event.ctrlKey || event.metaKey;
  const name = isCommand ? key === "z" && !event.shiftKey && "undo" : !event.altKey && KEYS[key];
  if (!name || !shown || $("dialog[open]")) return;
  if (event.target.matches("select") && (key.startsWith("Arrow") || key === " ")) return;
  event.preventDefault();
  event.target.blur?.();  // or Space would also press the button that was clicked last
  if (!event.repeat || REPEATING.includes(name)) ACTIONS[name]();
});
for (const button of document.querySelectorAll("[data-do]")) button.onclick = () => shown && ACTIONS[button.dataset.do]();
for (const select of document.querySelectorAll("select")) select.onpointerdown = () => { select.wasClicked = true; };
for (const select of [$("#filter"), $("#order")]) {
  select.onchange = () => {
    if (select.wasClicked) select.blur();  // the arrow keys go back to the episodes
    select.wasClicked = false;
    list.arrange(overview.episodes);
    if (!$("#starts").hidden) showView("starts");
    else if (list.numbers().length) choose(list.numbers()[0]);
  };
}
$("#start-camera").onchange = () => showView("starts");

// On the curves, a click seeks and a drag cuts. On the joints, both seek.
let pressed = null;
const isDrag = (event) => Math.abs(event.clientX - pressed.x) > DRAG_PX;
curves.svg.onpointerdown = (event) => {
  if (event.button || !shown) return;
  pressed = { x: event.clientX, second: curves.secondAt(event) };
  curves.svg.setPointerCapture(event.pointerId);
  player.seek(pressed.second);
};
curves.svg.onpointermove = (event) => {
  if (!pressed || !isDrag(event)) return;
  player.pause();
  begin({ action: event.shiftKey ? "restore" : "cut", second: pressed.second });
  player.seek(curves.secondAt(event));
};
curves.svg.onpointerup = (event) => {
  if (pressed && begun?.second === pressed.second) {
    if (isDrag(event)) markStretch(begun.action, pressed.second, curves.secondAt(event));
    begin(null);
  }
  pressed = null;
};
curves.svg.onpointercancel = () => { pressed = null; begin(null); };
$("#joints").onpointerdown = $("#joints").onpointermove = (event) => event.buttons && player.seek(curves.secondAt(event));
new ResizeObserver(drawJoints).observe($("#joints"));
addEventListener("hashchange", () => overview && rowOf(parseInt(location.hash.slice(1))) && choose(parseInt(location.hash.slice(1))));
poll();
