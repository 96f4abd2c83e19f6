"""What everything is made of: ids, kinds, states, definitions, records and settings. No I/O."""
