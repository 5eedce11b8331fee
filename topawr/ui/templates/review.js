"use strict";
const $ = (selector) => document.querySelector(selector);
{% include "viewer.js" %}
{% include "saving.js" %}
{% include "player.js" %}
{% include "episodes.js" %}
{% include "endings.js" %}

const POLL_MS = 500;
// `overview` is the server's. `rows` are its episodes as the user sees them, with the steps that are not saved yet.
let overview, rows = [], view = "episode";
// `opened` is the chosen episode's number with what was fetched of it. `shown` is that together with its row.
let opened, shown;
// `lost` says why the server cannot be reached.
let lost = null, listedUnsaved, wake, toastTimer;
const steps = makeSteps(), curves = makeCurves($("#episode")), list = makeEpisodeList(choose), endings = makeEndings();
const player = makePlayer($("#cameras"), point, (playing, speed) => {
  $("[data-do=play] span").textContent = playing ? "Pause" : "Play";
  $("#speed").value = `${speed}×`;
});
const rowOf = (number) => rows.find((row) => row.episode === number);
const addressOf = (number) => `/${overview.dataset}/episodes/${number}`;
const neighbour = (places) => list.numbers()[list.numbers().indexOf(shown.episode) + places];
const linkedEpisode = () => rowOf(parseInt(location.hash.slice(1)))?.episode;
const picture = (path) => element("img", "", { loading: "lazy", alt: "No picture", src: link(path) });

function say(text, isFault = false) {
  Object.assign($("#toast"), { textContent: text, className: isFault ? "fault" : "", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => { $("#toast").hidden = true; }, isFault ? 8000 : 2500);
}
const complain = (error) => say(error.message, true);

function point(second) {
  if (!shown) return;
  curves.point(second);
  $("#time").value = `${Math.min(second, shown.seconds).toFixed(1)} of ${shown.seconds.toFixed(1)} s`;
  $("#joints .cursor").style.translate = `${curves.x(second)}px`;
  if (begun) curves.select([begun.second, second].sort((a, b) => a - b));
  const place = shown.findings.indexOf(findingHere());
  document.querySelectorAll(".notes :is(.finding, .dismissed)").forEach((line, n) => { line.ariaCurrent = n === place; });
}

function drawJoints() {
  if (!shown) return;
  const joints = shown.joints ?? [], axis = makeTimeAxis($("#joints"), shown.seconds);
  const y = (share) => 3 + ($("#joints").clientHeight - 6) * (1 - share);
  const lines = (part) => joints.map((joint, n) => shape("polyline", { class: `${part} s${n % 6}`, points: axis.points(joint[part], y) }));
  $("#joints g").replaceChildren(...lines("command"), ...lines("measured"));
  if (!shown.joints) return;
  const names = joints.slice(0, 14).map((joint, n) => element("span", joint.name, { className: `s${n % 6}` }));
  const isCommanded = joints.some((joint) => joint.command.length);
  $("#joint-names").replaceChildren(...names, element("i", isCommanded ? "Dotted: the command" : ""));
  $("#episode").classList.toggle("jointless", !joints.length);
}

function drawEpisode() {
  shown = { ...rowOf(opened.number), ...opened.fetched };
  $(".name").textContent = `Episode ${shown.episode}`;
  $(".about").textContent = shown.fault ?? shown.task;
  for (const verdict of ["good", "bad"]) $(`[data-do=${verdict}]`).ariaPressed = shown.verdict === verdict;
  curves.show(shown, Math.max(...shown.weight));
  listNotes($(".notes"), shown, player.seek, buttonsFor);
  drawJoints();
  point(player.now());
}

// It may be called at any time, and asks only for what is out of date, or did not arrive.
function fetchMissing() {
  const episode = opened;
  for (const [part, version] of [["", overview.version], ["/joints", "any"]]) {
    if (episode.asked[part] === version) continue;
    episode.asked[part] = version;
    ask(link(addressOf(episode.number) + part)).then((content) => {
      if (opened !== episode || episode.asked[part] !== version) return;
      Object.assign(episode.fetched, content);
      drawEpisode();
    }, (error) => error.refused ? complain(error) : delete episode.asked[part]);
  }
}

function choose(number) {
  opened = { number, asked: {}, fetched: { progress: [], weight: [], left_out: [], unsure: [], notes: {} } };
  dropUnfinished();
  showView("episode");
  history.replaceState(null, "", `#${number}`);
  list.highlight(number);
  player.load(addressOf(number), overview.cameras, rowOf(number));
  drawEpisode();
  fetchMissing();
  setTimeout(() => shown.episode === number && neighbour(1) !== undefined && player.prepare(addressOf(neighbour(1))), 1000);
}

function showView(name) {
  view = name;
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== name;
  for (const other of ["starts", "endings"]) $(`[data-do=${other}]`).ariaPressed = name === other;
  if (name !== "episode") player.pause();
  if (name === "starts") showStarts().catch((error) => { $("#overlaid-about").textContent = error.message; });
  if (name === "endings") endings.open(); else endings.update();
}

// After anything that changes the overview or the steps.
function refresh() {
  const waiting = steps.waiting(), unsaved = steps.unsaved(lost);
  rows = overview.episodes.map((row) => {
    const isIts = (step) => step.episode === row.episode && steps.isHere(step);
    return Object.assign({ isUnsaved: unsaved.some(isIts) }, row, ...waiting.filter(isIts).map((step) => step.becomes));
  });
  listedUnsaved = JSON.stringify(unsaved);
  listUnsaved($("#unsaved"), unsaved);
  list.update(rows);
  endings.update();
  if (opened) drawEpisode();
}

function take(latest) {
  if (overview && latest.dataset !== overview.dataset) return location.replace(link("/"));
  overview = latest;
  document.title = `${latest.title} · topawr review`;
  $("#title").textContent = latest.title;
  $("#simulated").hidden = !latest.simulated;
  $("#notices").replaceChildren(...latest.notices.map((text) => element("p", text, { className: "verdict" })));
  $("[data-do=starts]").disabled = !latest.cameras.length;
  refresh();
  if (opened) return;
  list.arrange(rows);
  choose(linkedEpisode() ?? list.numbers()[0] ?? rows[0].episode);
}

function sendSoon() {
  refresh();
  wake?.();
}

function recover() {
  fetchMissing();
  player.recover();
  if (!lost) return;
  if (view === "starts") showView(view);
  for (const image of document.querySelectorAll(".pictures img")) if (!image.naturalWidth) image.src += "";
}

// Steps and polls go one after another, so that an old answer never replaces a newer one.
async function keepUp() {
  for (;;) {
    const step = lost ? null : steps.waiting()[0];  // first see which dataset the server has come back with
    try {
      const latest = await (step ? steps.send(step) : ask(link("/overview", { since: overview?.version ?? "" })));
      if (latest) take(latest); else if (step) refresh();
      recover();
      lost = null;
    } catch (error) {
      lost = error.message;
    }
    Object.assign($("#lost"), { textContent: lost, hidden: !lost });
    if (lost || !steps.waiting().length) await new Promise((resolve) => { wake = resolve; setTimeout(resolve, POLL_MS); });
  }
}

async function exportDataset(dryRun) {
  const dialog = $("#export"), summary = $("#export pre"), write = $("[data-do=write]");
  if (dryRun) dialog.showModal();
  if (dialog.isBusy) return;
  [dialog.isBusy, write.disabled] = [true, true];
  summary.textContent = dryRun ? "Working out what will be removed…" : "Writing the new dataset. You can close this meanwhile.";
  try {
    while (steps.waiting().length && !lost) await new Promise((resolve) => setTimeout(resolve, 50));
    if (steps.unsaved(true).some(steps.isHere)) throw new Error("Some marks are not saved, so the export would miss them.");
    const answer = await ask(link(`/${overview.dataset}/export`), { content: { dry_run: dryRun }, patient: true });
    [summary.textContent, write.disabled] = [answer.summary, answer.is_written];
    if (!dialog.open && !dryRun) say("The dataset is written. E shows where.");
  } catch (error) {
    summary.textContent = error.message;
    if (!dialog.open) complain(error);
  }
  dialog.isBusy = false;
}

{% include "marking.js" %}
{% include "keys.js" %}

new ResizeObserver(() => { drawJoints(); point(player.now()); }).observe($("#joints"));
addEventListener("hashchange", () => linkedEpisode() !== undefined && choose(linkedEpisode()));
setInterval(() => overview && JSON.stringify(steps.unsaved(lost)) !== listedUnsaved && refresh(), POLL_MS / 2);
keepUp();
