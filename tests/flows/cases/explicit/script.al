<run msg client where broker = rest and user-agent = anylog and
    topic = (name = mill/+ and dbms = mydb and table = "bring [kind]" and
        column.timestamp.timestamp = "bring [at]" and column.rpm.int = "bring [m][rpm]" and
        column.ok.bool = "bring [ok]" and column.site.str = north and
        column.amps = (type = float and value = "bring [m][amps]" and optional = false))>
