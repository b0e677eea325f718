run msg client where broker = rest and user-agent = anylog and topic = (name = "#" and dbms = mydb and dynamic = true)
