// What a screen reader needs and axe-core does not ask for.
() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const named = (element) => element.getAttribute("aria-label") ?? element.textContent.trim().slice(0, 40);
  const hasValues = (chart) => {
    const figure = chart.closest("figure");
    const place = document.getElementById(figure?.getAttribute("aria-details")) ?? figure;
    return place?.querySelector("thead ~ tbody td") || chart.closest(".pair, .columns > section")?.querySelector(".bar");
  };
  return [
    ...all("table").filter((each) => !each.getAttribute("aria-label") && !each.caption).map((each) => `no name: ${named(each)}`),
    ...all("tbody tr").filter((row) => !row.querySelector("th[scope=row]")).map((row) => `no row header: ${named(row)}`),
    ...all("table").filter((each) => !each.tHead).map((each) => `no column headers: ${named(each)}`),
    ...all("thead td, thead th").filter((cell) => cell.matches("td") || !cell.textContent.trim()).map((cell) => `blank header: ${named(cell.closest("table"))}`),
    // A bar that is drawn by its style is a chart too.
    ...all("[style*='--share'], .track, .stack").filter((bar) => !bar.closest("td")).map((bar) => `no values: ${named(bar.parentElement)}`),
    ...all("svg").filter((chart) => !hasValues(chart)).map((chart) => `no values: ${named(chart)}`),
  ];
}
