// Follows our own links without reloading the app: Streamlit reruns when the browser's history moves.
if (!window.spinwatchLinks) {
  window.spinwatchLinks = true;
  const subject = (address) => address.pathname + new URLSearchParams(address.search).get("id");
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".sw a[href^='/']");
    if (!link || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    if (subject(link) !== subject(location)) document.querySelector("[data-testid=stMain]").scrollTo(0, 0);
    history.pushState({}, "", link.href);
    window.dispatchEvent(new PopStateEvent("popstate"));
    if (link.dataset.scroll) document.getElementById(link.dataset.scroll).scrollIntoView({ behavior: "smooth" });
  });
}
