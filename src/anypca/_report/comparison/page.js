// A map for each method.

const { names, labels } = await unpacked("facts").json();
const colouring = labels ? byGroups(labels) : IN_ONE_COLOUR;
const describe = (row) => [names[row], labels?.groups[labels.codes[row]]].filter(Boolean).map(isolated).join("\n");
byId("legend")?.append(...legendEntries(colouring));

for (const canvas of document.querySelectorAll("canvas")) {
  const scores = await unpackedArray(canvas.id, Float32Array);
  const [first, second] = [scores.subarray(0, names.length), scores.subarray(names.length)];
  const scene = second.length
    ? { x: first, y: second, captions: ["Component 1", "Component 2"] }
    : { x: names.map(fromOne), y: first, captions: ["Row", "Component 1"] };
  new RowMap(canvas, describe).show({ ...scene, colouring });
}
