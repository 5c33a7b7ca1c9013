// The three kinds of entry: what a verdict on each means, and how each is shown.
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// Children that are strings become text, never markup.
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}
const text = (words) => element("bdi", {}, words);
const box = (kind, ...children) => element("div", { class: kind }, ...children);
const keycap = (key) => element("kbd", { "aria-hidden": true }, key);
const button = (words, key) =>
  element("button", { "data-key": key, "aria-keyshortcuts": key }, `${words} `, keycap(key));
const tone = (verdict) => (verdict === undefined ? "" : verdict ? "good" : "bad");
const nameOf = (row) => data.names[row] || data.ids[row];

function picture(row) {
  const file = data.pictures[data.pictureOf[row]];
  return file && element("img", { src: `data:image/jpeg;base64,${file}`, alt: "" });
}

class AboutCell {
  constructor([row, column, percent, reason, similar]) {
    Object.assign(this, { row, column, percent, reason, similar });
  }

  get verdicts() {
    return verdicts.of(this.row, this.column);
  }

  get label() {
    return `${data.columns[this.column].name} of ${nameOf(this.row)}`;
  }

  get words() {
    const own = [data.ids[this.row], this.label, this.reason, ...(this.chosen ?? this.values)];
    return [...own, ...data.cells[this.row]].join(" ");
  }

  get state() {
    return this.verdict !== undefined ? "decided" : this.written ? "written" : "open";
  }

  card(state, answer, actions) {
    const { row } = this;
    const cells = data.cells[row].flatMap((cell, at) =>
      cell ? [element("dt", {}, data.fields[at]), element("dd", {}, text(cell))] : [],
    );
    const id = nameOf(row) !== data.ids[row] && element("small", {}, text(data.ids[row]));
    const name = element("h2", {}, text(nameOf(row)), " ", id);
    const similar = this.similar.map((other) =>
      element("span", { class: "node", title: data.ids[other] }, picture(other), text(nameOf(other))),
    );
    const badge = element("span", { class: `state ${tone(this.verdict)}` }, state);
    return [
      box("item", picture(row), box("", name, element("dl", {}, ...cells))),
      box(
        "",
        box("top", element("b", {}, text(data.columns[this.column].name)), badge),
        answer,
        this.reason && element("p", {}, this.reason),
        similar.length && box("similar", ...similar),
        box("actions", ...actions, this.verdict !== undefined && button("Clear", "c")),
      ),
    ];
  }
}

class Suggestion extends AboutCell {
  constructor(parts) {
    super(parts);
    [this.values, this.percents, this.chosen, this.written] = parts.slice(5);
    this.isSet = Boolean(data.columns[this.column].separator);
  }

  get accepted() {
    return [...this.verdicts].filter(([, accepted]) => accepted).map(([value]) => value);
  }

  // That an earlier suggestion was rejected says nothing about this one.
  get verdict() {
    if (this.accepted.length) return true;
    const isRejected = this.chosen.length && this.chosen.every((value) => this.verdicts.has(value));
    return isRejected ? false : undefined;
  }

  // What the cell holds as things stand.
  get picked() {
    if (this.verdict !== undefined) return this.accepted;
    return this.chosen.filter((value) => !this.verdicts.has(value));
  }

  get options() {
    return [...new Set([...this.values, ...this.accepted])];
  }

  // The changes that make `picked` the cell's values.
  pick(picked) {
    const verdict = (value) => picked.includes(value) || (this.chosen.includes(value) ? false : null);
    const values = new Set([...this.chosen, ...this.accepted, ...picked]);
    return [...values].map((value) => [this.row, this.column, value, verdict(value)]);
  }

  accept() {
    const picked = this.isSet && this.picked.length ? this.picked : this.chosen;
    return picked.length ? this.pick(picked) : [];
  }

  reject() {
    return this.pick([]);
  }

  clear() {
    return this.pick([]).map(([row, column, value]) => [row, column, value, null]);
  }

  choose(value) {
    if (!this.isSet) return this.pick([value]);
    const others = this.picked.filter((own) => own !== value);
    return this.pick(this.picked.includes(value) ? others : [...others, value]);
  }

  get outcome() {
    if (this.verdict) return `accepted ${this.accepted.join(", ")}`;
    return this.verdict === false ? "rejected" : "no verdict";
  }

  parts() {
    const { picked, verdict } = this;
    const values = this.options.map((value, at) => {
      const kind = `value ${this.chosen.includes(value) ? "chosen" : ""} ${tone(this.verdicts.get(value))}`;
      const percent = at < this.percents.length ? `${this.percents[at] || "<1"}%` : "typed";
      const attributes = { class: kind, "data-key": at + 1, "aria-pressed": picked.includes(value) };
      const key = at < 9 && keycap(`${at + 1}`);
      return element("button", attributes, key, text(value), " ", element("small", {}, percent));
    });
    const isChanged = picked.length !== this.chosen.length || picked.some((v) => !this.chosen.includes(v));
    const said = verdict === undefined ? [] : [verdict ? (isChanged ? "Changed" : "Accepted") : "Rejected"];
    const state = [this.written ? "Written" : !said.length && "Open", ...said].filter(Boolean).join(" · ");
    const answer = values.length ? box("values", ...values) : element("p", {}, "Nothing to suggest.");
    const actions = picked.length || this.chosen.length ? [button("Accept", "a"), button("Reject", "r")] : [];
    return this.card(state, answer, [...actions, button(this.isSet ? "Add a value" : "Type a value", "t")]);
  }
}

class Doubt extends AboutCell {
  constructor(parts) {
    super(parts);
    [this.value, this.instead] = this.values = parts.slice(5);
  }

  get verdict() {
    return this.verdicts.get(this.value);
  }

  accept() {
    return [[this.row, this.column, this.value, true]];
  }

  reject() {
    return [[this.row, this.column, this.value, false]];
  }

  clear() {
    return [[this.row, this.column, this.value, null]];
  }

  get outcome() {
    return this.verdict === undefined ? "no verdict" : `${this.value} is ${this.verdict ? "fine" : "wrong"}`;
  }

  parts() {
    const bold = (value) => element("b", {}, text(value));
    const instead = this.instead ? [" ", bold(this.instead), " would fit."] : [];
    const answer = box("", "The sheet has ", bold(this.value), `, which is ${this.percent}% likely to be wrong.`, ...instead);
    const state = this.verdict === undefined ? "Open" : this.verdict ? "Fine" : "Wrong";
    return this.card(state, answer, [button("The value is fine", "a"), button("It is wrong", "r")]);
  }
}

class Spelling {
  constructor([column, value, cells, instead, cellsInstead]) {
    Object.assign(this, { column, value, cells, instead, cellsInstead });
    this.label = this.words = `${data.columns[column].name}: ${value}, or ${instead}`;
  }

  parts() {
    const side = (value, note) => box("", element("h2", {}, text(value)), element("small", {}, note));
    return [
      side(this.value, `in ${count(this.cells, "cell")} of ${data.columns[this.column].name}`),
      side(this.instead, `the commoner spelling, in ${count(this.cellsInstead, "cell")}`),
    ];
  }
}

const views = {
  suggestions: data.suggestions.map((parts) => new Suggestion(parts)),
  doubts: data.doubts.map((parts) => new Doubt(parts)),
  spellings: data.spellings.map((parts) => new Spelling(parts)),
};
