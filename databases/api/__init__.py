from ninja import Router

from databases.api import actions, catalog, databases, leases, versions

router = Router()
router.add_router("/catalog", catalog.router)
router.add_router("/leases", leases.router)
for module in (databases, versions, actions):
    router.add_router("/databases", module.router)
