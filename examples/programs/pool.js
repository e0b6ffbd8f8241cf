// poolcert certify --exec 'node pool.js' --level quick
//
// max_pool and avg_pool for Node, with no packages. docs/protocol.md describes the bytes.
"use strict";
const fs = require("fs");

// BCHW has two spatial axes, so the layout alone keeps other ranks away.
const GREETING = ["poolcert 1", "name pool-js", `processor ${process.arch}`,
  "ops avg_pool max_pool", "dtypes float32", "layouts BCHW",
  "limit pads 0 inf", // A negative pad crops, which taps() does not do.
];
const ANSWER = 0, DOUBLE = 2, TEXT = 3;

// A pipe may move fewer bytes than were asked for, so both directions loop.
function read(size) {
  const bytes = Buffer.alloc(size);
  for (let done = 0; done < size; ) {
    const got = fs.readSync(0, bytes, done, size - done, null);
    if (got === 0) process.exit(0); // The end of the input is the signal to stop.
    done += got;
  }
  return bytes;
}

function write(bytes) {
  for (let done = 0; done < bytes.length; ) done += fs.writeSync(1, bytes, done);
}

function reply(status, body) {
  const head = Buffer.alloc(12);
  [0x31524350, status, body.length].forEach((word, i) => head.writeUInt32LE(word, 4 * i));
  write(Buffer.concat([head, body]));
}

function request() {
  // The length leaves out the elements, whose number follows from the shapes.
  const header = read(read(8).readUInt32LE(4)); // Only a counting copy gets another kind.
  let at = 0;
  const take = (size) => header.subarray(at, (at += size));
  const word = () => take(4).readUInt32LE();
  const text = (size) => take(size).toString("ascii").split("\0")[0];
  const many = (count, one) => Array.from({ length: count }, one);
  const op = text(32), [fields, inputs, outputs] = many(4, word); // The flags may be ignored.
  const p = {};
  for (let i = 0; i < fields; i++) {
    const name = text(32), type = word(), n = word();
    if (type === TEXT) p[name] = text(8 * n);
    else if (type === DOUBLE) p[name] = many(n, () => take(8).readDoubleLE());
    else p[name] = many(n, () => Number(take(8).readBigInt64LE()));
  }
  const arrays = many(inputs + outputs, () => ({ dtype: text(32), shape: many(word(), word) }));
  // Both ops have one input, and the greeting admits float32 alone.
  return { op, p, arrays, x: read(arrays[0].shape.reduce((bytes, size) => bytes * size, 4)) };
}

// The real cells that window o reads on one axis, and that axis's share of the divisor.
function taps(p, axis, size, o) {
  const before = p.pads[2 * axis], after = p.pads[2 * axis + 1], cells = [];
  let counted = 0;
  for (let j = 0; j < p.kernel[axis]; j++) {
    const i = o * p.stride[axis] - before + j * p.dilation[axis];
    if (i >= 0 && i < size) cells.push(i);
    if (i < size + after) counted++; // Overhang, beyond the padding, never counts.
  }
  return { cells, divisor: p.count_include_pad[0] ? counted : cells.length };
}

// The request gives the output's shape, so ceil_mode needs no code of its own.
function pool({ op, p, arrays, x }) {
  const [batch, channels, height, width] = arrays[0].shape;
  const [, , outHeight, outWidth] = arrays[1].shape;
  const rows = Array.from({ length: outHeight }, (_, o) => taps(p, 0, height, o));
  const columns = Array.from({ length: outWidth }, (_, o) => taps(p, 1, width, o));
  const y = Buffer.alloc(4 * batch * channels * outHeight * outWidth);
  for (let plane = 0, at = 0; plane < batch * channels; plane++) {
    for (const row of rows) {
      for (const column of columns) {
        let sum = 0, max = -Infinity; // Doubles, so a sum of float32 cannot overflow.
        for (const i of row.cells) {
          for (const j of column.cells) {
            const value = x.readFloatLE(4 * ((plane * height + i) * width + j));
            sum += value;
            max = Math.max(max, value); // Unlike a comparison, this propagates NaN.
          }
        }
        const divisor = row.divisor * column.divisor;
        const mean = divisor ? sum / divisor : 0; // A window with no real cell gives 0.
        at = y.writeFloatLE(op === "max_pool" ? max : mean, at);
      }
    }
  }
  return y;
}

write(Buffer.from(GREETING.join("\n") + "\n\n"));
for (;;) reply(ANSWER, pool(request()));
