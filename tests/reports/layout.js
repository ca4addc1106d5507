// Every fault of layout on the page: text over other text, text cut off by its chart, a page too wide.
() => {
  const faults = [], boxes = [], range = document.createRange();
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, text = node.data.trim();
    range.selectNodeContents(node);
    const chart = node.parentElement.closest("svg")?.getBoundingClientRect();
    for (const box of text ? range.getClientRects() : []) {
      // A line's box is taller than its letters.
      boxes.push({ node, text, left: box.left, right: box.right, top: box.top + box.height / 5, bottom: box.bottom - box.height / 5 });
      if (chart && (box.left < chart.left - 1 || box.right > chart.right + 1)) faults.push(`cut off: ${text}`);
    }
  }
  boxes.sort((a, b) => a.top - b.top);
  boxes.forEach((a, place) => {
    for (let next = place + 1; next < boxes.length && boxes[next].top < a.bottom; next++) {
      const b = boxes[next];
      if (a.node !== b.node && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1) faults.push(`${a.text} over ${b.text}`);
    }
  });
  if (document.documentElement.scrollWidth > innerWidth) faults.push("wider than the screen");
  return faults;
}
