// Runs in Pearmut's rating page, as a part of the campaign's instructions, so that no rater loses work.
// Pearmut's state is out of reach. So this uses the page as a rater does, and asks its server what is stored.
(() => {
  if (window.onmtNpmiRatingPage) return; // Pearmut inserts the instructions again for each page
  window.onmtNpmiRatingPage = true;

  const SETTLE_MS = 1000; // longer than any double click, shorter than any reading
  const RETRY_MS = 3000;
  const RIGHT_TO_LEFT_SHARE = 0.3; // of the words, as in the reports
  const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
  const LOWERING_KEYS = ["Home", "ArrowLeft", "ArrowDown", "PageDown"];
  const CONTROLS = {
    slider: "#output_div input[type=range]",
    letter: ".tgt_char",
    type: ".span_toolbox select:first-of-type",
    remove: ".error_delete",
    comment: "#settings_comment",
  };
  const NEWER = "This page was changed in another tab, and now shows those marks. Nothing was sent from here.";
  const UNREACHABLE = "The site does not answer. Your marks are kept in this browser. Trying again…";

  const link = new URLSearchParams(location.search);
  const account = { campaign_id: link.get("campaign_id"), user_id: link.get("user_id") };
  const one = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const on = (types, listener, capture = true) =>
    types.split(" ").forEach((type) => addEventListener(type, listener, capture));
  const fire = (element, type) => element.dispatchEvent(new Event(type, { bubbles: true }));

  const notice = Object.assign(document.createElement("p"), { id: "notice", className: "note", role: "alert" });
  const say = (text) => (notice.textContent = text);

  // The page in view, unless it is the welcome, the goodbye or read-only.
  // `steps` are the marks made since it opened, on top of `base`, which the server held then.
  let page = null;
  let keptNotice = "";

  // ---- Drafts: each mark goes to the browser's storage, and is made again when its page opens.

  let replaying = false;

  function record(kind, element, rest = {}) {
    if (!page || replaying) return;
    if (draftIsNewer()) return reopen(NEWER);
    const index = all(CONTROLS[kind]).indexOf(element);
    if (kind === "slider" || kind === "comment") {
      page.steps = page.steps.filter((step) => step.kind !== kind || step.index !== index);
    }
    page.steps.push({ kind, index, ...rest });
    saveDraft();
  }

  function saveDraft() {
    const draft = JSON.stringify({ base: page.base, steps: page.steps });
    try {
      localStorage.setItem(page.key, draft);
      page.draft = draft;
    } catch {
      say("This browser cannot keep your marks. Finish this page before you close it.");
    }
  }

  const draftIsNewer = () => localStorage.getItem(page.key) !== page.draft;
  const selectsWords = () => localStorage.getItem("setting_word_level") === "true";
  const selectWords = (wanted) => wanted === selectsWords() || one("#settings_word_level").click();

  function replay(steps) {
    const words = selectsWords();
    replaying = true;
    for (const step of steps) {
      const controls = all(CONTROLS[step.kind]);
      const element = controls[step.index];
      if (!element) continue;
      if (step.kind === "letter") {
        selectWords(step.words);
        controls[step.from]?.click();
        element.click();
      } else if (step.kind === "remove") {
        element.click();
      } else {
        element.value = step.value;
        fire(element, "change");
        if (step.kind === "type" && step.value) element.closest(".span_toolbox_parent").style.display = "none";
      }
    }
    selectWords(words);
    replaying = false;
  }

  on("input change", ({ target }) => {
    const kind = ["slider", "type", "comment"].find((name) => target.matches(CONTROLS[name]));
    if (kind) record(kind, target, { value: target.value });
  });

  // An error is recorded once its second click has opened a toolbox; a first click alone leaves no mark.
  const lastLetters = new WeakMap(); // by translation
  let toolboxes = 0;
  on("click", ({ target }) => {
    toolboxes = all(".span_toolbox").length;
    if (target.matches(CONTROLS.remove)) record("remove", target);
  });
  on("click", ({ target }) => {
    if (!target.matches(CONTROLS.letter)) return;
    const translation = target.closest(".output_tgt");
    if (all(".span_toolbox").length > toolboxes) {
      const first = target.matches(".special_token") ? null : lastLetters.get(translation);
      record("letter", target, { from: all(CONTROLS.letter).indexOf(first), words: selectsWords() });
    }
    lastLetters.set(translation, target);
  }, false);

  // ---- The lowest score: a slider starts there, so choosing it moves nothing, and Pearmut hears nothing.

  on("pointerup keydown", (event) => {
    const chosen = event.type === "pointerup" || LOWERING_KEYS.includes(event.key);
    if (page && chosen && event.target.matches(CONTROLS.slider)) fire(event.target, "change");
  });
  on("input change", ({ target }) => target.matches(CONTROLS.slider) && target.classList.add("given"));

  // ---- Next: once for each page, and never over newer marks.

  // What the server holds for a page, as text. Null if it refuses the link, as it does after a reset.
  async function stored(number) {
    const request = {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ ...account, item_i: number }),
    };
    for (;;) {
      try {
        const response = await fetch("get-i-item", request);
        if (notice.textContent === UNREACHABLE) say("");
        if (response.status === 400) return null;
        if (response.ok) return JSON.stringify((await response.json()).payload_existing ?? {});
      } catch {} // the network is down: try again
      say(UNREACHABLE);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  async function submit(shown) {
    shown.busy = true;
    await shown.ready;
    const now = await stored(shown.number);
    shown.busy = false;
    if (page !== shown) return;
    if (now === null) return location.reload();
    if (now !== page.base || draftIsNewer()) return reopen(NEWER);
    page.cleared = true;
    one("#button_next").click();
    page.cleared = false;
  }

  let pressedNext = false;
  on("mousedown mouseup click", (event) => {
    const next = event.target.matches("#button_next");
    const stop = () => (event.stopImmediatePropagation(), event.preventDefault());
    // The rest of a double click on Next may land on anything that the next page has in that place.
    if (event.detail > 1 && pressedNext) return stop();
    if (event.detail === 1) pressedNext = next;
    if (event.type !== "click" || !next || !page || page.cleared) return;
    if (event.target.matches(".button-disabled")) return; // Pearmut shows what is missing
    stop();
    const unread = !page.steps.length && performance.now() - page.openedAt < SETTLE_MS;
    if (!unread && !page.busy) submit(page);
  });

  // ---- Opening a page.

  function reopen(message) {
    [page, keptNotice] = [null, message];
    const ask = window.confirm;
    window.confirm = () => true; // "You have unsaved work": newer work takes its place
    one(".progress_current").click();
    window.confirm = ask;
  }

  async function open() {
    const left = page;
    const number = Number(one(".progress_current")?.dataset.id);
    page = null;
    say(keptNotice);
    keptNotice = "";
    document.activeElement?.blur(); // or a held Enter would press Next again
    scrollTo(0, 0);
    dress();
    if (Number.isInteger(number) && !link.has("frozen")) {
      const key = ["onmt-npmi draft 1", account.campaign_id, account.user_id, number].join("/");
      const draft = localStorage.getItem(key);
      page = { number, key, draft, steps: [], ...JSON.parse(draft), openedAt: performance.now() };
      replay(page.steps);
      page.ready = learnBase(page);
    }
    if (left?.draft && left.base && (await stored(left.number)) !== left.base) dropDraft(left); // it was sent
  }

  async function learnBase(shown) {
    const base = await stored(shown.number);
    if (page !== shown) return;
    if (shown.base !== undefined && shown.base !== base) {
      dropDraft(shown); // the page was submitted since these marks were made
      return reopen(notice.textContent);
    }
    shown.base = base;
    if (shown.steps.length && !draftIsNewer()) saveDraft();
  }

  function dropDraft({ key, draft }) {
    if (localStorage.getItem(key) === draft) localStorage.removeItem(key);
  }

  function dress() {
    for (const box of all(".output_src, .output_tgt")) {
      const letters = [...box.querySelectorAll("span:not(.special_token)")].map((span) => span.textContent);
      const words = letters.join("").split(" ").filter((word) => /\p{L}/u.test(word));
      const rightToLeft = words.filter((word) => RIGHT_TO_LEFT.test(word));
      box.style.direction = rightToLeft.length > RIGHT_TO_LEFT_SHARE * words.length ? "rtl" : "ltr";
    }
    for (const slider of all(CONTROLS.slider)) {
      slider.ariaLabel = slider.dataset.slider;
      slider.classList.toggle("given", /^\d/.test(slider.nextElementSibling.textContent));
    }
  }

  one("meta[name=viewport]").content = "width=device-width, initial-scale=1";
  one(CONTROLS.comment).placeholder = "A comment on this page, if you like. It is sent with Next.";
  document.body.append(notice);
  notice.onclick = () => say("");
  on("focus", ({ target }) => target === window && page && draftIsNewer() && reopen(NEWER));
  new MutationObserver(open).observe(one("#progress"), { childList: true }); // it is redrawn for each page
  queueMicrotask(open); // Pearmut has yet to draw the page that brought this script
})();
