process ../../../../examples/mappings/telegraf.al
