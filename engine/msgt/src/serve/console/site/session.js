// Who is signed in, and for which value chain. The token lasts as long as the tab.

export const session = { isAdmin: false, valueChain: "", hasEnded: false };

export const storedToken = () => sessionStorage.getItem("token");

/** @type {(token: string) => void} */
export const storeToken = (token) => sessionStorage.setItem("token", token);

/**
 * Forgets the token, the address and, by loading the console afresh, all that any page has kept.
 * @param {string} [reason] For the sign-in page.
 */
export function endSession(reason) {
  if (session.hasEnded) return;
  session.hasEnded = true;
  sessionStorage.clear();
  if (reason) sessionStorage.setItem("ended", reason);
  document.body.replaceChildren();
  history.replaceState(null, "", location.pathname);
  location.reload();
}

/** Why the last session ended. It also forgets a token that was refused. */
export function takeEnding() {
  const reason = sessionStorage.getItem("ended");
  sessionStorage.clear();
  return reason;
}
