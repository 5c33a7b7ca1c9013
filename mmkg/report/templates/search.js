const box = document.querySelector("#search");
const cards = [...document.querySelectorAll(".card")];
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const texts = cards.map((card) => plain(`${card.textContent} ${card.dataset.ids}`));
box?.addEventListener("input", () => {
  const words = plain(box.value).split(/\s+/);
  cards.forEach((card, at) => {
    card.hidden = !words.every((word) => texts[at].includes(word));
  });
  const shown = cards.filter((card) => !card.hidden).length;
  document.querySelector("#count").textContent = `${shown} of ${cards.length}`;
});
