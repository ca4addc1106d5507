// Every fault of layout on the page: text over other text, text cut off by its chart, a page too wide.
() => {
  const faults = [], boxes = [], range = document.createRange();
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, text = node.data.trim();
    if (!text || !node.parentElement.checkVisibility()) continue;
    range.selectNodeContents(node);
    const chart = node.parentElement.closest("svg")?.getBoundingClientRect();
    for (const box of range.getClientRects()) {
      // A line's box is taller than its letters.
      const isUpright = getComputedStyle(node.parentElement).writingMode != "horizontal-tb";
      const [dx, dy] = isUpright ? [box.width / 5, 0] : [0, box.height / 5];
      boxes.push({ node, text, left: box.left + dx, right: box.right - dx, top: box.top + dy, bottom: box.bottom - dy });
      const isInside = !chart || (box.left >= chart.left - 1 && box.right <= chart.right + 1 && box.top + dy >= chart.top - 1 && box.bottom - dy <= chart.bottom + 1);
      if (!isInside) faults.push(`cut off: ${text}`);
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
