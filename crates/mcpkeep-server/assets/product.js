// The operator may give the page another name, which the server writes into the document's title.

export const PRODUCT = document.title;
