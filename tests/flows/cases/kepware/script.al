process ../../../../examples/mappings/kepware.al
