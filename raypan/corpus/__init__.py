"""Reading input into texts, stored once each, and the records that refer to them."""
