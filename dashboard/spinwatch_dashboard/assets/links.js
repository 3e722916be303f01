// Follows our own links without reloading the app: Streamlit reruns when the browser's history moves.
if (!window.spinwatchLinks) {
  window.spinwatchLinks = true;
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".sw a[href^='/']");
    if (!link || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    const main = document.querySelector("[data-testid=stMain]");
    if (link.pathname !== location.pathname || link.search.includes("id=") && !link.dataset.scroll) main.scrollTo(0, 0);
    history.pushState({}, "", link.href);
    window.dispatchEvent(new PopStateEvent("popstate"));
    document.getElementById(link.dataset.scroll)?.scrollIntoView({ behavior: "smooth" });
  });
}
