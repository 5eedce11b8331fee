// What the report and the review page share: an episode's curves, findings and notes.
// Text from a dataset or a model only ever reaches the page through textContent.

function element(name, text, properties = {}) {
  return Object.assign(document.createElement(name), { textContent: text ?? "" }, properties);
}

function shape(name, attributes, text) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.textContent = text ?? "";
  return made;
}

const kindName = (kind) => kind.replaceAll("_", " ");
const timesText = ([start, end]) => `${start.toFixed(1)}–${end.toFixed(1)} s`;
const holds = ([start, end], second) => start <= second && second < end;
const isInDoubt = (episode) => episode.outcome === "in doubt" && !episode.verdict;
const standingOf = (episode) => episode.findings.filter((finding) => !finding.dismissed);
// What training leaves out, by its cause. The user's own marks are shown as such.
const leftOutOf = (episode) => episode.left_out.filter((cause) => !["bad", "cut"].includes(cause.reason));

// An SVG's units are pixels, so that its text has one size at any width.
function makeTimeAxis(svg, seconds) {
  const left = 30, right = Math.max(60, svg.clientWidth - 30);
  const x = (second) => left + (right - left) * Math.min(1, second / seconds);
  return {
    left, right, x,
    secondAt: (event) => seconds * Math.min(1, Math.max(0, (event.clientX - svg.getBoundingClientRect().left - left) / (right - left))),
    points: (values, y) => values.map((value, n) => `${x(seconds * n / (values.length - 1 || 1)).toFixed(1)},${y(value).toFixed(1)}`).join(" "),
    box: ([start, end], y, height) => shape("rect", { x: x(start), width: Math.max(2, x(end) - x(start)), y, height }),
  };
}

// `root` holds what the macro `curves` writes.
function makeCurves(root) {
  const find = (selector) => root.querySelector(selector), svg = find(".curves");
  const top = 22;
  let shown, topWeight, axis, now = 0;
  const bottom = () => svg.clientHeight - 20;
  const y = (share) => bottom() - (bottom() - top) * share;

  function drawAxes() {
    const step = [1, 2, 5, 10, 30, 60, 300, 1800].find((length) => shown.seconds / length <= (axis.right - axis.left) / 45) ?? 3600;
    const marks = [0, 0.5, 1].flatMap((share) => [
      shape("line", { class: "grid", x1: axis.left, x2: axis.right, y1: y(share), y2: y(share) }),
      shape("text", { x: axis.left - 5, y: y(share) + 4, "text-anchor": "end", class: "of-progress" }, share),
      shape("text", { x: axis.right + 5, y: y(share) + 4, class: "of-weight" }, share * topWeight),
    ]);
    for (let second = 0; second <= shown.seconds; second += step) {
      marks.push(shape("text", { x: axis.x(second), y: bottom() + 16, "text-anchor": "middle" }, `${second} s`));
    }
    find(".axes").replaceChildren(...marks);
  }

  function drawStretches(name, stretches, from = top, height = bottom() - top) {
    find(`.curves .${name}`).replaceChildren(...stretches.map((stretch) => axis.box(stretch, from, height)));
    const key = find(`.legend .key-${name}`);
    if (key) key.hidden = !stretches.length;
  }

  // Each gets its name above it, where there is room.
  function drawFindings() {
    const timed = standingOf(shown).filter(({ seconds }) => seconds);
    drawStretches("found", timed.map(({ seconds }) => seconds), top - 6, 5);
    let free = 0;
    for (const { kind, seconds } of timed) {
      const width = 6.2 * kind.length, x = Math.min(axis.x(seconds[0]), axis.right - width);
      if (x < free) continue;
      find(".curves .found").append(shape("text", { x, y: top - 10 }, kindName(kind)));
      free = x + width + 6;
    }
  }

  function draw() {
    if (!shown || !svg.clientWidth) return;
    axis = makeTimeAxis(svg, shown.seconds);
    find(".progress").setAttribute("points", axis.points(shown.progress, y));
    const weights = axis.points(shown.weight, (weight) => y(weight / topWeight));
    find(".weight").setAttribute("points", `${axis.left},${y(0)} ${weights} ${axis.right},${y(0)}`);
    drawAxes();
    drawFindings();
    drawStretches("left-out", leftOutOf(shown).flatMap((cause) => cause.stretches));
    drawStretches("unsure", shown.unsure, top, 6);
    drawStretches("take-over", shown.take_overs ?? [], bottom() - 8, 8);
    drawStretches("cut", shown.verdict === "bad" ? [[0, shown.seconds]] : shown.cuts);
    drawStretches("restored", shown.verdict === "bad" ? [] : shown.restored);
    point(now);
  }

  function point(second) {
    now = Math.min(second, shown.seconds);
    const at = (values) => values[Math.round(now / shown.seconds * (values.length - 1))]?.toFixed(2) ?? "–";
    find(".now-progress").value = at(shown.progress);
    find(".now-weight").value = at(shown.weight);
    const cause = leftOutOf(shown).find(({ stretches }) => stretches.some((stretch) => holds(stretch, now)));
    find(".now-left-out").value = cause ? `here: ${cause.meaning.toLowerCase()}` : "";
    if (!axis) return;
    const place = { x1: axis.x(now), x2: axis.x(now), y1: top - 6, y2: bottom() };
    for (const [key, value] of Object.entries(place)) find(".curves .cursor").setAttribute(key, value);
  }

  new ResizeObserver(draw).observe(svg);
  return {
    svg, point,
    x: (second) => axis?.x(second) ?? 0,
    secondAt: (event) => axis.secondAt(event),
    select: (stretch) => axis && drawStretches("selected", stretch ? [stretch] : []),
    show(episode, highestWeight) {
      [shown, topWeight] = [episode, Math.ceil(Math.max(2, highestWeight))];
      draw();
    },
  };
}

// The episode's findings, marks and notes. `buttons(kind, item)` may add to the line of a finding or a stretch.
function listNotes(root, shown, seek, buttons = () => []) {
  function line(tone, name, when, second, text, more = []) {
    const item = element("li", "", { className: tone });
    if (name) item.append(element("span", name, { className: "call" }));
    if (when) item.append(element("button", when, { className: "link", onclick: () => seek(second) }));
    item.append(element("span", text, { className: "said", dir: "auto" }), ...more);
    return item;
  }
  const stretch = (name, text) => (times) => line(name, name, timesText(times), times[0], text, buttons("stretch", times));
  function found(finding) {
    const { kind, seconds, dismissed } = finding;
    const text = dismissed ? `Dismissed: ${finding.text}` : `${finding.text} ${finding.effect}`;
    const tone = dismissed ? "dismissed" : "finding";
    return line(tone, kindName(kind), seconds && timesText(seconds), seconds?.[0], text, buttons("finding", finding));
  }
  function leftOut({ meaning, stretches }) {
    const lengths = stretches.map(([start, end]) => end - start), longest = stretches[lengths.indexOf(Math.max(...lengths))];
    const total = `${lengths.reduce((a, b) => a + b).toFixed(1)} s`;
    const more = stretches.length > 1 ? ` This is the longest of ${stretches.length} stretches, ${total} in all.` : "";
    return line("", "", timesText(longest), longest[0], `${meaning}.${more}`);
  }
  const doubt = line("in-doubt", "in doubt", "", 0, "It may have failed. It is kept, unless you mark it bad.");
  const lists = {
    "Outcome": isInDoubt(shown) ? [doubt] : [],
    "Findings": shown.findings.map(found),
    "Your marks": [
      ...(shown.verdict ? [line(shown.verdict, shown.verdict, "", 0, shown.verdict === "bad" ? "The episode is never trained on." : "The episode counts as a success.")] : []),
      ...shown.cuts.map(stretch("cut", "Never trained on.")),
      ...shown.restored.map(stretch("restored", "Trained on with a full weight.")),
    ],
    "Left out of training": leftOutOf(shown).map(leftOut),
  };
  for (const [heading, lines] of Object.entries(shown.notes)) {
    lists[heading] = lines.map(([second, text]) => line("", "", second === null ? "" : `${second.toFixed(1)} s`, second, text));
  }
  root.replaceChildren(...Object.entries(lists).filter(([, lines]) => lines.length).map(([heading, lines]) => {
    const part = element("div"), list = element("ul");
    list.append(...lines);
    part.append(element("h3", heading), list);
    return part;
  }));
}
