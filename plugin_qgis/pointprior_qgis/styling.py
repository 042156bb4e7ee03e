"""Styles the layers that an algorithm loads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis import core
from qgis.PyQt.QtGui import QColor

_RAMP_NAME = "Viridis"
_RAMP_STOP_COUNT = 5
_SUN_AZIMUTH = 315
_SUN_ALTITUDE = 45
_REVIEW_PRIORITIES = (
    ("The worst 10 objects", '"rank" <= 10', "#e6007e", 0.9),
    ("Ranks 11 to 50", '"rank" > 10 AND "rank" <= 50', "#ff8c00", 0.6),
    ("Others", '"rank" > 50', "#ffe119", 0.3),
)
"""The label, the filter, the outline colour and the outline width in millimetres."""
_REVIEW_LINE_STYLE = "if(\"status\" = 'suspect', 'dash', 'solid')"
_REVIEW_LABEL = 'if("rank" <= 50, "rank", NULL)'

_post_processors: list[_StylePostProcessor] = []
"""QGIS does not keep the Python half of a post-processor alive."""


class _StylePostProcessor(core.QgsProcessingLayerPostProcessorInterface):
    def __init__(self, apply_style: Callable[[Any], None]) -> None:
        super().__init__()
        self._apply_style = apply_style

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        self._apply_style(layer)
        layer.triggerRepaint()


def set_style_on_load(context: Any, path: str, apply_style: Callable[[Any], None]) -> None:
    """Call `apply_style` with the layer of `path`, if `context` is going to load it."""
    if context.willLoadLayerOnCompletion(path):
        post_processor = _StylePostProcessor(apply_style)
        _post_processors.append(post_processor)
        context.layerToLoadOnCompletionDetails(path).setPostProcessor(post_processor)


def style_point_cloud(style: dict[str, Any], layer: Any) -> None:
    """`style` has either `classes`, as (code, name, colour), or a `dimension` and its `range`."""
    if "classes" in style:
        categories = [core.QgsPointCloudCategory(code, QColor(colour), name) for code, name, colour in style["classes"]]
        layer.setRenderer(core.QgsPointCloudClassifiedRenderer("Classification", categories))
        return
    minimum, maximum = style["range"]
    shader = core.QgsColorRampShader(minimum, maximum, core.QgsStyle.defaultStyle().colorRamp(_RAMP_NAME))
    shader.classifyColorRamp(_RAMP_STOP_COUNT)
    renderer = core.QgsPointCloudAttributeByRampRenderer()
    renderer.setAttribute(style["dimension"])
    renderer.setMinimum(minimum)
    renderer.setMaximum(maximum)
    renderer.setColorRampShader(shader)
    layer.setRenderer(renderer)


def style_review_layer(layer: Any) -> None:
    """Outline the objects by priority, with dashes where the label was kept, and label the worst with their rank."""
    rule_class = core.QgsRuleBasedRenderer.Rule
    root_rule = rule_class(None)
    for label, expression, colour, width in _REVIEW_PRIORITIES:
        properties = {"color": "0,0,0,0", "outline_color": colour, "outline_width": str(width)}
        symbol = core.QgsFillSymbol.createSimple(properties)
        line_style = core.QgsProperty.fromExpression(_REVIEW_LINE_STYLE)
        symbol.symbolLayer(0).setDataDefinedProperty(core.QgsSymbolLayer.Property.StrokeStyle, line_style)
        root_rule.appendChild(rule_class(symbol, filterExp=expression, label=label))
    layer.setRenderer(core.QgsRuleBasedRenderer(root_rule))

    text_format = core.QgsTextFormat()
    text_format.buffer().setEnabled(True)
    label_settings = core.QgsPalLayerSettings()
    label_settings.fieldName = _REVIEW_LABEL
    label_settings.isExpression = True
    label_settings.setFormat(text_format)
    layer.setLabeling(core.QgsVectorLayerSimpleLabeling(label_settings))
    layer.setLabelsEnabled(True)

    table_config = layer.attributeTableConfig()
    table_config.setSortExpression('"rank"')
    layer.setAttributeTableConfig(table_config)


def style_hillshade(layer: Any) -> None:
    layer.setRenderer(core.QgsHillshadeRenderer(layer.dataProvider(), 1, _SUN_AZIMUTH, _SUN_ALTITUDE))
