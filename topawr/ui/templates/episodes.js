// The list of episodes, and their first frames. Their order changes only when it is asked to, never under a mark.
function makeEpisodeList(choose) {
  const filter = $("#filter"), order = $("#order"), list = $("#episodes");
  const ORDERS = {
    need: (a, b) => b.need - a.need || a.mean_weight - b.mean_weight,
    number: () => 0,
    weight: (a, b) => a.mean_weight - b.mean_weight,
    length: (a, b) => b.seconds - a.seconds,
  };
  const items = new Map();
  let filters = new Map(), listed = [];
  const kindsOf = (row) => [...new Set(row.findings.filter((each) => !each.dismissed).map((each) => each.kind))];

  function listFilters(rows) {
    const tasks = new Set(rows.map((row) => row.task)), kinds = new Set(rows.flatMap(kindsOf).sort()), chosen = filter.value;
    const before = filters.get(chosen);
    filters = new Map([
      ["All", () => true],
      ["Needs a look", (row) => row.need >= 1],
      ["Not good or bad yet", (row) => !row.verdict],
      ["Good", (row) => row.verdict === "good"],
      ["Bad", (row) => row.verdict === "bad"],
      ["With cuts", (row) => row.cuts.length > 0],
      ...[...kinds].map((kind) => [`Finding: ${kindName(kind)}`, (row) => kindsOf(row).includes(kind)]),
      ...[...(tasks.size > 1 ? tasks : [])].map((task) => [`Task: ${task}`, (row) => row.task === task]),
    ]);
    if (before) filters.set(chosen, before);
    filter.replaceChildren(...[...filters].map(([name, fits]) => new Option(`${name} (${rows.filter(fits).length})`, name)));
    filter.value = chosen || "All";
  }

  function chips(row) {
    const names = [row.verdict, row.outcome === "in doubt" && row.outcome, row.cuts.length && "cut"].filter(Boolean);
    return [
      ...names.map((name) => element("span", name, { className: `call ${name.replace(" ", "-")}` })),
      ...kindsOf(row).map((kind) => element("span", kindName(kind), { className: "call" })),
    ];
  }

  function itemOf(row) {
    if (!items.has(row.episode)) items.set(row.episode, element("li", "", { role: "option", onclick: () => choose(row.episode) }));
    const item = items.get(row.episode), look = JSON.stringify([row.spark, row.seconds, row.verdict, row.outcome, row.cuts.length, kindsOf(row)]);
    if (item.look === look) return item;
    const spark = shape("svg", { class: "spark", viewBox: "0 0 100 24", preserveAspectRatio: "none" }), tags = element("div");
    spark.append(shape("polyline", { points: row.spark }));
    tags.append(...chips(row));
    item.replaceChildren(element("b", row.episode), spark, tags, element("small", `${row.seconds.toFixed(0)} s`));
    return Object.assign(item, { look, className: row.verdict ?? "" });
  }

  return {
    chips,
    numbers: () => listed,
    update(rows) {
      listFilters(rows);
      rows.forEach(itemOf);
      const judged = rows.filter((row) => row.verdict).length, needing = rows.filter((row) => row.need >= 1).length;
      $("#tally").textContent = `${rows.length} episodes · ${needing} to look at · ${judged} called good or bad`;
    },
    arrange(rows) {
      const chosen = rows.filter(filters.get(filter.value)).sort(ORDERS[order.value]);
      listed = chosen.map((row) => row.episode);
      list.replaceChildren(...chosen.map(itemOf));
      $("#none").hidden = chosen.length > 0;
    },
    highlight(number) {
      for (const [each, item] of items) item.ariaSelected = each === number;
      const item = items.get(number), top = item.offsetTop, bottom = top + item.offsetHeight - list.clientHeight;
      if (item.isConnected) list.scrollTop = Math.min(top, Math.max(list.scrollTop, bottom));  // the page itself stays
    },
  };
}

async function showStarts(overview, list, choose) {
  const cameras = $("#start-camera"), base = `/${overview.dataset}`;
  if (cameras.length !== overview.cameras.length) {
    const stillest = await ask(`${base}/stillest-camera`);
    cameras.replaceChildren(...overview.cameras.map((name, place) => new Option(name, place, false, place === stillest)));
  }
  const camera = cameras.value, rows = new Map(overview.episodes.map((row) => [row.episode, row]));
  $("#first-frames").replaceChildren(...[...list.numbers()].sort((a, b) => a - b).map((number) => {
    const button = element("button", "", { onclick: () => choose(number) }), caption = element("span", `${number} `);
    caption.append(...list.chips(rows.get(number)));
    button.append(element("img", "", { loading: "lazy", alt: "No picture", src: `${base}/episodes/${number}/${camera}.jpg` }), caption);
    return button;
  }));
  [$("#overlaid").hidden, $("#overlaid-about").textContent] = [true, "Reading the first frames…"];
  const { picture, count, others } = await ask(`${base}/starts/${camera}`);
  if (cameras.value !== camera) return;
  Object.assign($("#overlaid"), { src: picture, hidden: count < 2 });
  $("#overlaid-about").textContent = count < 2
    ? "This camera's view differs too much between episodes to lay them over each other. Try a fixed camera."
    : `The first frames of ${count} episodes, laid over each other. Where the object never started, the policy is likely to fail: record more episodes there.`
      + (others ? ` Left out, since their view is different: episodes ${others}.` : "");
}
