"""The HTML page behind the Help button of a command's dialog."""

from jinja2 import Template

from pointprior_bridge.catalog import Command, Resource, format_option_label, select_resources

_TEMPLATE = """\
<!DOCTYPE html>
<html lang="en">
<head><meta charset="utf-8"><title>pointprior: {{ command.title }}</title></head>
<body style="font-family: sans-serif; max-width: 50em">
<h1>{{ command.title }}</h1>
<p>{{ command.description }}</p>
{% for option in command.options | sort(attribute="advanced") %}
<h3>{{ format_option_label(option) }}{% if option.advanced %} (advanced){% endif %}</h3>
<p>{{ option.help }}
{% if option.range %}Values: {{ option.range }}.{% endif %}
{% if option.default %}Default: {{ option.default }}.{% endif %}
In scripts: <code>{{ option.name }}</code>.</p>
{% if option.resource_kind %}
<ul>
{% for resource in select_resources(resources, option.resource_kind) %}
<li><b>{{ resource.name }}</b>: {{ resource.description }}</li>
{% endfor %}
</ul>
{% endif %}
{% endfor %}
</body>
</html>
"""


def render_help_page(command: Command, resources: list[Resource]) -> str:
    """Return a page that describes `command`, each of its options, and the resources that they can name."""
    template = Template(_TEMPLATE, autoescape=True, trim_blocks=True)
    return template.render(
        command=command, resources=resources, format_option_label=format_option_label, select_resources=select_resources
    )
