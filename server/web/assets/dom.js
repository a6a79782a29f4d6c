// The only ways in which data enters the page. They write text, never markup.

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// el makes an element. Its children are elements, strings, or arrays of them. A
// child that is false or missing is left out, and so is such an attribute.
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

const isPresent = (value) => value !== false && value !== undefined && value !== null && value !== "";

// render gives parent these children. It leaves alone what has not changed, so that
// a link keeps the focus, and a key stays selected while it is copied.
export function render(parent, ...children) {
  update(parent, el("div", {}, children));
}

function update(parent, model) {
  const wanted = [...model.childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) {
      parent.append(node);
    } else if (!old.cloneNode().isEqualNode(node.cloneNode())) {
      old.replaceWith(node);
    } else {
      update(old, node);
    }
  });
}
