const data = JSON.parse(document.querySelector("#data").textContent);

// The verdicts are those that `fill` was given, and then the steps taken here, in their order.
// Each step has a key of its own in the storage, so no tab writes over another's work.
// A step is a list of [column, value, verdict, ...rows]. A verdict of null withdraws one.
class Verdicts {
  prefix = `mmkg review ${data.key} `;
  unsaved = new Map();
  isStorageOff = false;

  constructor() {
    this.load();
  }

  load() {
    const steps = new Map(this.unsaved);
    try {
      for (const key of Object.keys(localStorage)) {
        if (key.startsWith(this.prefix)) steps.set(key, JSON.parse(localStorage.getItem(key)));
      }
    } catch {
      this.isStorageOff = true;
    }
    this.steps = [...steps].sort(([one], [other]) => (one < other ? -1 : 1));
    this.cells = new Map();
    this.apply(data.verdicts);
    for (const [, step] of this.steps) this.apply(step);
  }

  // A Map from value to verdict.
  of(row, column) {
    return this.cells.get(row * data.columns.length + column) ?? new Map();
  }

  apply(step) {
    for (const [column, value, verdict, ...rows] of step) {
      for (const row of rows) {
        const cell = this.of(row, column);
        if (verdict && !data.columns[column].separator) {
          for (const [other, accepted] of cell) if (accepted) cell.delete(other);
        }
        if (verdict === null) cell.delete(value);
        else cell.set(value, verdict);
        this.cells.set(row * data.columns.length + column, cell);
      }
    }
  }

  // Takes [row, column, value, verdict] for each change, as one step.
  add(changes) {
    const groups = new Map();
    for (const [row, column, value, verdict] of changes) {
      if ((this.of(row, column).get(value) ?? null) === verdict) continue;
      const name = `${column} ${verdict} ${value}`;
      if (!groups.has(name)) groups.set(name, [column, value, verdict]);
      groups.get(name).push(row);
    }
    if (!groups.size) return;
    const step = [...groups.values()];
    const last = parseInt(this.steps.at(-1)?.[0].slice(this.prefix.length) ?? 0);
    const key = `${this.prefix}${Math.max(Date.now(), last + 1)} ${Math.random().toFixed(6)}`;
    this.steps.push([key, step]);
    this.apply(step);
    try {
      localStorage.setItem(key, JSON.stringify(step));
    } catch {
      this.unsaved.set(key, step);
    }
  }

  // Gives the step that it took back.
  undo() {
    const [key, step] = this.steps.at(-1);
    if (!this.unsaved.delete(key)) localStorage.removeItem(key);
    this.load();
    return step;
  }

  get size() {
    let size = 0;
    for (const cell of this.cells.values()) size += cell.size;
    return size;
  }

  csv() {
    const formula = new RegExp(`^(?:${data.formula})`);
    const quoted = (text) => `"${formula.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
    const more = (cell) => (data.fingerprints.length ? [cell] : []);
    const lines = [["id", "name", "column", "value", "verdict", ...more("fingerprint")]];
    for (const [at, cell] of [...this.cells].sort(([one], [other]) => one - other)) {
      const row = Math.floor(at / data.columns.length);
      const item = [data.ids[row], data.names[row].replace(/\s+/g, " ")];
      const column = data.columns[at % data.columns.length].name;
      for (const [value, accepted] of cell) {
        const verdict = accepted ? "accept" : "reject";
        lines.push([...item, column, value, verdict, ...more(data.fingerprints[row])]);
      }
    }
    // Without the byte-order mark, Excel would take the file for a legacy encoding.
    return `\ufeff${lines.map((line) => `${line.map(quoted).join(",")}\r\n`).join("")}`;
  }
}

// A local file that asks for localStorage too early may get one from Chromium that is empty and is
// never saved. That no longer happens once the browser has answered this question.
await navigator.storage?.persisted().catch(() => {});
const verdicts = new Verdicts();
