"use strict";
{% include "viewer.js" %}

function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const order = (a, b) => "value" in a.dataset ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent);
    const body = table.tBodies[0];
    body.append(...[...body.rows].sort((a, b) => sign * order(a.cells[column], b.cells[column])));
  }));
}

// One video element serves all episodes, so that 500 of them cost no more than 5.
function makeBrowser(root) {
  const find = (selector) => root.querySelector(selector);
  const episodes = JSON.parse(find("script").textContent);
  const video = find("video"), curves = makeCurves(root), rows = find("tbody");
  const topWeight = episodes.reduce((most, episode) => Math.max(most, ...episode.weight), 0);

  function seek(second) {
    if (!video.hidden) video.currentTime = second;
    curves.point(second);
  }

  function showVideo(present) {
    video.hidden = !present;
    find(".absent").hidden = present;
  }

  function choose(row) {
    find(".chosen")?.classList.remove("chosen");
    row.classList.add("chosen");
    const shown = episodes[row.dataset.row];
    find(".name").textContent = `Episode ${shown.episode}`;
    find(".about").textContent = shown.task;
    showVideo(Boolean(shown.video));
    if (shown.video) video.src = shown.video; else video.pause();
    find(".overlay").hidden = !shown.overlay;
    find(".overlay").href = shown.overlay ?? "#";
    curves.show(shown, topWeight);
    curves.point(0);
    listNotes(find(".notes"), shown, seek);
  }

  function follow() {
    curves.point(video.currentTime);
    if (!video.paused) requestAnimationFrame(follow);
  }

  for (const kind of ["pointerdown", "pointermove"]) {
    curves.svg.addEventListener(kind, (event) => event.buttons && seek(curves.secondAt(event)));
  }
  video.addEventListener("play", follow);
  video.addEventListener("seeked", () => curves.point(video.currentTime));
  video.addEventListener("error", () => showVideo(false));
  rows.addEventListener("focusin", (event) => choose(event.target.closest("tr")));
  rows.addEventListener("keydown", (event) => {
    const next = { ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
  choose(rows.rows[0]);
}

// A trial's video is loaded when it comes into view.
const loader = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    Object.assign(target, { preload: "metadata", src: target.dataset.src });
    loader.unobserve(target);
  }
}, { rootMargin: "300px" });

document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll(".browser").forEach(makeBrowser);
document.querySelectorAll("video[data-src]").forEach((video) => loader.observe(video));
