// An Express application. It prints its URL, and ends at SIGTERM so that Node writes its own profile.
const express = require("express");

const products = Array.from({ length: 200 }, (_, id) => ({ id, name: `tea <${id}>`, price: (id * 37) % 101 }));
const escapeHtml = (text) => text.replace(/[<>&]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const row = (product) => `<tr><td>${escapeHtml(product.name)}<td>${product.price.toFixed(2)}`;

function search(limit) {
  return products.filter((product) => product.price < limit).sort((a, b) => a.price - b.price);
}

const app = express();
app.use(express.json());
app.get("/shelf/:name", (request, response) => {
  response.send(`<table>${search(Number(request.query.below)).map(row).join("")}</table>`);
});
const server = app.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
process.on("SIGTERM", () => process.exit());
