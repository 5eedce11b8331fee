// What the user can do to an episode. Each change is worked out at once, from what the page shows at that moment.
const DONE = { cut: "cut", restore: "restored", unmark: "unmarked" }, DRAG_PX = 6;
// The first end of a stretch that is being marked, the start of a drag, and the finding that F went to.
let begun = null, pressed = null, picked = null;
const keyOf = ({ kind, seconds, subject }) => JSON.stringify([kind, seconds, subject]);

function dropUnfinished() {
  [pressed, picked] = [null, null];
  begin(null);
}

// `becomes` is what it does to the episode's row.
function addStep(row, change, text, becomes) {
  const was = Object.fromEntries(Object.keys(becomes).map((key) => [key, row[key]]));
  try {
    steps.add({ episode: row.episode, change, text, was, becomes, canUndo: true });
  } catch {
    say(`Not saved: episode ${row.episode}: ${text}. This browser's storage for the page is full.`, true);
  }
  sendSoon();
}

function undo() {
  const step = steps.undo();
  if (!step) return say("There is nothing to undo.");
  sendSoon();
  if (view === "endings" && endings.has(step.episode)) endings.select(step.episode);
  else if (view !== "episode" || shown.episode !== step.episode) choose(step.episode);
}

function setVerdict(row, verdict) {
  addStep(row, { action: "verdict", verdict }, verdict ?? `no longer ${row.verdict}`, { verdict });
}

const judge = (verdict) => setVerdict(shown, shown.verdict === verdict ? null : verdict);

function dismiss(finding) {
  const dismissed = !finding.dismissed;
  const effect = dismissed && finding.kind === "unfinished" ? ", so it counts as a success" : "";
  const text = `${kindName(finding.kind)} ${dismissed ? "dismissed" : "brought back"}${effect}`;
  const findings = shown.findings.map((other) => other === finding ? { ...finding, dismissed } : other);
  addStep(shown, { action: "dismiss", finding, dismissed }, text, { findings });
}

function markStretch(action, one, other) {
  const stretch = [one, other].sort((a, b) => a - b), [start, end] = stretch;
  if (start === end) return say("Move to the other end of the stretch first.");
  const toTheEnd = action !== "unmark" && end > shown.seconds - 0.25 / shown.fps;  // the last frame begins there
  const listed = (times, name) => [...times.filter(([from, to]) => from < start || to > end), ...(action === name ? [stretch] : [])];
  const becomes = { cuts: listed(shown.cuts, "cut"), restored: listed(shown.restored, "restore") };
  addStep(shown, { action, start, end: toTheEnd ? null : end }, `${timesText(stretch)} ${DONE[action]}`, becomes);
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
  begin(first ? null : { action, second: player.frameStart() });
  if (first) markStretch(action, first.second, player.frameStart());
}

// The one that is highlighted. A finding about the whole episode is only that after F has gone to it.
function findingHere() {
  const now = player.now(), standing = standingOf(shown);
  if (picked?.second !== now) picked = null;
  if (picked) return standing.find((finding) => keyOf(finding) === picked.key);
  return standing.findLast(({ seconds }) => seconds && holds(seconds, now));
}

function nextFinding() {
  const standing = standingOf(shown), timed = standing.filter(({ seconds }) => seconds);
  const later = picked
    ? shown.findings.slice(shown.findings.map(keyOf).indexOf(picked.key) + 1).find((finding) => !finding.dismissed)
    : timed.find(({ seconds }) => seconds[0] > player.now()) ?? timed[0];
  const next = later ?? standing[0];
  if (!next) return say("This episode has no findings.");
  player.pause();
  if (next.seconds) player.seek(next.seconds[0]);
  picked = { key: keyOf(next), second: player.now() };
  point(player.now());
  $(".notes [aria-current=true]").scrollIntoView({ block: "nearest" });
}

function dismissHere() {
  if (findingHere()) dismiss(findingHere()); else say("No finding is highlighted. F goes to the next one.");
}

function buttonsFor(kind, item) {
  const button = (text, onclick) => element("button", text, { className: "small", onclick });
  if (kind === "stretch") return [button("Remove", () => markStretch("unmark", ...item))];
  if (item.dismissed) return [button("Bring back", () => dismiss(item))];
  const dismissing = button("Dismiss ", () => dismiss(item));
  dismissing.append(element("kbd", "D", { ariaHidden: true }));
  return item.seconds ? [button("Cut", () => markStretch("cut", ...item.seconds)), dismissing] : [dismissing];
}

// On the curves, a click seeks and a drag cuts. On the joints, both seek.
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
curves.svg.onpointercancel = dropUnfinished;
$("#joints").onpointerdown = $("#joints").onpointermove = (event) => event.buttons && player.seek(curves.secondAt(event));
