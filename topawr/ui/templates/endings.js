// "Did these succeed?": the last frames of the episodes that are in doubt. An answer is a mark, good or bad.
function makeEndings() {
  const root = $("#last-frames"), question = $("#question"), PREVIEWS = 4, WATCHED_S = 3;
  // By episode. An answered one stays until the question is opened again.
  let tiles = new Map(), chosen, previewed;
  const lastFrame = (number, camera) => picture(`${addressOf(number)}/ending/${camera}.jpg`);

  function makeTile(row, title) {
    const tile = element("figure"), pictures = element("div", "", { className: "pictures" }), caption = element("figcaption");
    pictures.append(...overview.cameras.map((_, camera) => lastFrame(row.episode, camera)));
    caption.append(element("b", title), element("span"), element("small", row.task, { dir: "auto", title: row.task }));
    tile.append(pictures, caption);
    return tile;
  }

  function select(number) {
    chosen = number;
    for (const [episode, tile] of tiles) tile.ariaSelected = episode === number;
    tiles.get(number).scrollIntoView({ block: "nearest" });
    update();
  }

  function move(places) {
    const numbers = [...tiles.keys()];
    select(numbers[numbers.indexOf(chosen) + places] ?? chosen);
  }

  function answer(verdict) {
    const tile = tiles.get(chosen).getBoundingClientRect(), room = root.getBoundingClientRect();
    const middle = (tile.top + tile.bottom) / 2;
    if (middle < room.top || middle > room.bottom) return select(chosen);  // it was scrolled out of sight
    if (rowOf(chosen).verdict !== verdict) setVerdict(rowOf(chosen), verdict);
    move(1);
  }

  function watch() {
    choose(chosen);
    player.seek(shown.seconds - WATCHED_S);
  }

  function open() {
    const doubtful = rows.filter(isInDoubt);
    tiles = new Map(doubtful.map((row) => [row.episode, makeTile(row, `Episode ${row.episode}`)]));
    for (const [number, tile] of tiles) Object.assign(tile, { role: "option", onclick: () => select(number), ondblclick: watch });
    const examples = [...new Set(doubtful.map((row) => row.task))]
      .map((task) => rows.find((row) => row.task === task && ["success", "finished"].includes(row.outcome))).filter(Boolean)
      .map((row) => Object.assign(makeTile(row, `To compare: episode ${row.episode}, which finished`), { className: "example" }));
    root.style.setProperty("--width", `${Math.max(280, 200 * overview.cameras.length)}px`);
    root.replaceChildren(...examples, ...tiles.values());
    select(doubtful[0].episode);
  }

  async function preview(numbers) {
    const camera = await stillestCamera();
    question.querySelector(".pictures").replaceChildren(...numbers.map((number) => lastFrame(number, camera)));
  }

  function update() {
    const numbers = rows.filter(isInDoubt).map((row) => row.episode);
    question.hidden = !overview.cameras.length || (!numbers.length && view !== "endings");
    question.querySelector("small").textContent = numbers.length || "";
    if (!question.hidden && numbers.length && previewed !== String(numbers)) {
      previewed = String(numbers);
      preview(numbers.slice(0, PREVIEWS)).catch(() => { previewed = null; });
    }
    for (const [number, tile] of tiles) tile.querySelector("figcaption span").replaceChildren(...list.chips(rowOf(number)));
    $("[data-do=yes]").ariaPressed = rowOf(chosen)?.verdict === "good";
    $("[data-do=no]").ariaPressed = rowOf(chosen)?.verdict === "bad";
  }

  return { open, update, move, answer, watch, select, has: (number) => tiles.has(number) };
}
