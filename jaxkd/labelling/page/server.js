// The page's requests. Changes go one at a time, in the order that they were made.
export const GONE = "The server cannot be reached. Every label shown as saved is on disk: run jaxkd label again, and open its new address.";
export const NONE = 255;

export async function ask(path, body) {
  const sending = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, sending).catch(() => null);
  if (!response || response.status === 403) throw new Error(GONE);
  if (response.status === 409) throw new Error((await response.json()).refusal);
  if (!response.ok) throw new Error(`The server failed (${response.status}). See its terminal.`);
  return response.json();
}

let last = Promise.resolve();

export function inTurn(work) {
  const done = last.then(work);
  last = done.catch(() => {});
  return done;
}

export async function mapOf(field) {
  const map = await ask(`fields/${field}/map`);
  const bytes = text => {
    const letters = atob(text), found = new Uint8Array(letters.length);
    for (let place = 0; place < found.length; place++) found[place] = letters.charCodeAt(place);
    return found;
  };
  return { ...map, classes: bytes(map.classes), doubt: bytes(map.doubt), labels: new Map(map.labels) };
}
