// A key acts only on what the user sees: on the dialog or the menu that has the focus, or else on the view that is open.
const paused = (move) => () => { player.pause(); move(); };
const toggleView = (name) => showView(view === name ? "episode" : name);
const ACTIONS = {
  next: () => neighbour(1) === undefined ? say("This is the last episode in the list.") : choose(neighbour(1)),
  previous: () => neighbour(-1) === undefined || choose(neighbour(-1)),
  play: player.toggle, slower: () => player.changeSpeed(-1), faster: () => player.changeSpeed(1),
  back: paused(() => player.seek(player.now() - 0.5)), forward: paused(() => player.seek(player.now() + 0.5)),
  first: paused(() => player.seek(0)), last: paused(() => player.seek(Infinity)),
  frameBack: paused(() => player.seekFrame(-1)), frameForward: paused(() => player.seekFrame(1)),
  good: () => judge("good"), bad: () => judge("bad"), cut: () => markFromHere("cut"), restore: () => markFromHere("restore"),
  finding: nextFinding, dismiss: dismissHere, undo, cancel: () => { dropUnfinished(); showView("episode"); },
  starts: () => overview.cameras.length && toggleView("starts"),
  endings: () => $("#question").hidden ? say("No episode is in doubt.") : toggleView("endings"),
  yes: () => endings.answer("good"), no: () => endings.answer("bad"), watch: endings.watch,
  nextEnding: () => endings.move(1), previousEnding: () => endings.move(-1),
  filter: () => $("#filter").focus(), keys: () => $("#keys").showModal(),
  export: () => exportDataset(true), write: () => exportDataset(false),
};
const EVERYWHERE = { "Escape": "cancel", "u": "undo", "s": "starts", "q": "endings", "/": "filter", "e": "export", "?": "keys" };
const KEYS = {
  episode: {
    "ArrowDown": "next", "n": "next", "ArrowUp": "previous", "p": "previous",
    " ": "play", "-": "slower", "+": "faster", "=": "faster",
    "ArrowLeft": "back", "ArrowRight": "forward", ",": "frameBack", ".": "frameForward", "Home": "first", "End": "last",
    "g": "good", "b": "bad", "c": "cut", "r": "restore", "f": "finding", "d": "dismiss",
  },
  endings: {
    "y": "yes", "g": "yes", "n": "no", "b": "no", "Enter": "watch",
    "ArrowRight": "nextEnding", "ArrowDown": "nextEnding", "ArrowLeft": "previousEnding", "ArrowUp": "previousEnding",
  },
  starts: {},
};
const REPEATING = ["next", "previous", "back", "forward", "frameBack", "frameForward", "nextEnding", "previousEnding"];

document.addEventListener("keydown", (event) => {
  if (!shown || $("dialog[open]") || event.target.closest?.("select")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.altKey || (key === "Enter" && event.target.matches("button"))) return;
  const isCommand = event.ctrlKey || event.metaKey;
  if (isCommand && (key !== "z" || event.shiftKey)) return;
  const name = isCommand ? "undo" : KEYS[view][key] ?? EVERYWHERE[key];
  if (!name && /^[a-z]$/.test(key) && KEYS.episode[key]) say("That key is for an open episode. Choose one first.");
  if (!name) return;
  event.preventDefault();
  event.target.blur?.();  // or Space would also press the button that was clicked last
  if (!event.repeat || REPEATING.includes(name)) ACTIONS[name]();
});
for (const button of document.querySelectorAll("[data-do]")) {
  button.onclick = (event) => {
    if (event.detail) button.blur();  // after a click, Enter must not press it again
    if (shown) ACTIONS[button.dataset.do]();
  };
}

// A menu gives the keys back once the choice is made. The list that it drops down keeps the press of Enter to itself.
for (const select of document.querySelectorAll("select")) {
  const leave = (event) => {
    if (!["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    select.blur();
  };
  select.onpointerdown = () => { select.wasClicked = true; };
  select.onblur = () => { select.wasClicked = false; };
  select.onkeydown = select.onkeyup = leave;
  select.onchange = () => {
    if (select.wasClicked) select.blur();
    if (select.id !== "start-camera") list.arrange(rows);
    if (view === "starts") showView(view);
    else if (list.numbers().length) choose(list.numbers()[0]);
  };
}
