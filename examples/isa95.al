# The top of an ISA-95 tree, written by hand. Running it again changes nothing.
# Once a topic has sent data, hang it below: blockchain link plant/line1 under acme/leeds

run msg client where broker = rest and topic = (name = plant/# and dynamic = true)

<enterprise = {"uns": {"name": "acme", "namespace": "acme",
    "uns_level": "enterprise", "isa95": {"level": "L4", "entity": "Enterprise"}}}>
blockchain insert where policy = !enterprise
enterprise_id = blockchain get uns where namespace = acme bring [uns][id]

<site = {"uns": {"name": "leeds", "namespace": "acme/leeds", "parent": !enterprise_id,
    "uns_level": "site", "description": "The Leeds works"}}>
blockchain insert where policy = !site
