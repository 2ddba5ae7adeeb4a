"""One reader for each form of data that `--data PATH` takes; `recognise` chooses among them."""
