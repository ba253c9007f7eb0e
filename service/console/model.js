// What the page knows of the live model and of the server's clock.

export let model;
let skew = 0;

export function follow(status) {
  model = status.model;
  skew = 1000 * status.traffic.time - Date.now();
}

/** The server's time: it refuses events from a browser whose clock runs ahead. */
export const now = () => Date.now() + skew;

/** The class that colours a behaviour by the commitment that it shows. */
export function tone(behavior) {
  if (model.purchases.includes(behavior)) return "green";
  return model.high.includes(behavior) ? "amber" : "blue";
}
