from django.core.wsgi import get_wsgi_application

from portal.startup import start_application

start_application(with_web_apps=True)
application = get_wsgi_application()
