// Load with `node --import` in front of a server that cannot be told where to
// listen. It makes listen(port) bind loopback, and prints the address.
import { Server } from "node:net";

const listen = Server.prototype.listen;

Server.prototype.listen = function (port, ...rest) {
  this.once("listening", () => {
    const { address, port } = this.address();
    console.error(`msg=listening address=${address}:${port}`);
  });
  const callbacks = rest.filter((argument) => typeof argument === "function");
  return listen.call(this, Number(port), "127.0.0.1", ...callbacks);
};
