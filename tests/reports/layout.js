// Every fault of layout: text over other text, text cut off by its chart, a broken word, a page too wide.
() => {
  const faults = [], boxes = [], range = document.createRange();
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, text = node.data.trim();
    if (!text || !node.parentElement.checkVisibility()) continue;
    range.selectNodeContents(node);
    const chart = node.parentElement.closest("svg")?.getBoundingClientRect();
    const lines = [...range.getClientRects()];
    // A run of over 20 letters is no word, and may break. Nor are the letters among a checksum's digits.
    for (const word of lines.length > 1 ? node.data.matchAll(/(?<![A-Za-z\d])[A-Za-z]{2,20}(?![A-Za-z\d])/g) : []) {
      range.setStart(node, word.index), range.setEnd(node, word.index + word[0].length);
      if ([...range.getClientRects()].filter((box) => box.width && box.height).length > 1) faults.push(`broken: ${word[0]}`);
    }
    for (const box of lines) {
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
