// Puts a tiny link at both ends of all that belongs on one page. The PDF then says where each link fell.
() => {
  const names = [];
  const mark = (element, where) => {
    const link = Object.assign(document.createElement("a"), { href: `mark:${names.length}` });
    link.style = "position:absolute;width:1px;height:1px" + (where == "beforeend" ? ";margin-top:-2px" : "");
    // Otherwise Firefox leaves the link behind when it moves the element to the next sheet.
    if (getComputedStyle(element).position == "static") element.style.position = "relative";
    element.insertAdjacentElement(where, link);
  };
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const cells = (element) => [...element.querySelectorAll("th, td")].filter((each) => each.checkVisibility());
  const keep = (name, first, last, end = "beforeend") => {
    mark(first, "afterbegin"), mark(last, end), names.push(name);
  };
  for (const chart of shown("figure:not(.pair), .estimates")) {
    const [first, last] = chart.matches("table") ? [cells(chart)[0], cells(chart).at(-1)] : [chart, chart];
    keep(`chart split: ${chart.textContent.trim().slice(0, 40)}`, first, last);
  }
  for (const chart of shown(".review svg")) keep(`chart split: ${chart.ariaLabel}`, chart.parentElement, chart.parentElement);
  // A heading stays with what it heads: its first chart, table or card, if only paragraphs come between.
  for (const heading of shown("main h2, main h3")) {
    let next = heading.nextElementSibling;
    while (next?.matches("p") && next.nextElementSibling && !next.nextElementSibling.matches("h2, h3")) next = next.nextElementSibling;
    if (!next?.checkVisibility()) continue;
    if (next.matches("svg")) continue; // the figure holds both
    const start = next.matches("p, p + ul") ? heading.nextElementSibling : (cells(next)[0] ?? [...next.querySelectorAll("summary, figure, h3, h4, li")].find((each) => each.checkVisibility()) ?? next);
    keep(`heading parted: ${heading.textContent}`, heading, start, "afterbegin");
  }
  return names;
}
