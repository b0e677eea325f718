process ../../../../examples/mappings/edgex.al
