"""Scenarios that run in QGIS's Python: `python qgis_scenarios.py FUNCTION ARGUMENT...` prints the result as JSON."""

import json
import os
import sys

from qgis import analysis, core, gui
from qgis.PyQt import QtCore, QtWidgets

TEMPORARY = "TEMPORARY_OUTPUT"


def create_algorithm(name):
    return core.QgsApplication.processingRegistry().createAlgorithmById(f"pointprior:{name}")


def create_context():
    context = core.QgsProcessingContext()
    context.setProject(core.QgsProject.instance())
    return context


def add_point_cloud_layer(path, provider="pdal"):
    return core.QgsProject.instance().addMapLayer(core.QgsPointCloudLayer(path, "input", provider))


def load_results(context, feedback):
    """Load and style the results as the desktop application does. Return the layers by output name."""
    layers = {}
    for path, details in context.layersToLoadOnCompletion().items():
        layer = core.QgsProcessingUtils.mapLayerFromString(path, context, True, details.layerTypeHint)
        if details.postProcessor():
            details.postProcessor().postProcessLayer(layer, context, feedback)
        layers[details.outputName] = context.takeResultLayer(layer.id())
    return layers


def run_in_background(algorithm, values, context, feedback):
    """Run the algorithm as its dialog does: in a task, on another thread and with a copy of the context."""
    outcomes = []
    event_loop = QtCore.QEventLoop()
    task = core.QgsProcessingAlgRunnerTask(algorithm, values, context, feedback)
    task.executed.connect(lambda is_successful, results: outcomes.append((results, is_successful)))
    task.executed.connect(event_loop.quit)
    core.QgsApplication.taskManager().addTask(task)
    event_loop.exec()
    return outcomes[0]


def run_and_load(algorithm, values, destinations):
    """Return the results, the loaded layers and the log."""
    context = create_context()
    feedback = core.QgsProcessingFeedback()
    for name, destination in destinations.items():
        values[name] = core.QgsProcessingOutputLayerDefinition(destination, core.QgsProject.instance())
    results, is_successful = run_in_background(algorithm, values, context, feedback)
    assert is_successful, feedback.textLog()
    return results, load_results(context, feedback), feedback.textLog()


def list_class_names(layer):
    return [category.label() for category in layer.renderer().categories()]


def build_classify_refine_model(layer):
    model = core.QgsProcessingModelAlgorithm()
    source_class = core.QgsProcessingModelChildParameterSource
    input_sources = {
        "classify": source_class.fromStaticValue(layer.id()),
        "refine": source_class.fromChildOutput("classify", "OUTPUT"),
    }
    for name, input_source in input_sources.items():
        child = core.QgsProcessingModelChildAlgorithm(f"pointprior:{name}")
        child.setChildId(name)
        child.addParameterSources("INPUT", [input_source])
        child.addParameterSources("PROBABILITIES", [source_class.fromStaticValue(True)])
        if name == "refine":
            output = core.QgsProcessingModelOutput("result")
            output.setChildOutputName("OUTPUT")
            output.setChildId(name)
            child.setModelOutputs({"result": output})
        model.addChildAlgorithm(child)
    model.updateDestinationParameters()
    return model


def run_desktop_session(input_path, output_directory):
    """Run a model of two steps, Compute features, Classify to a temporary layer, and a cancelled algorithm."""
    layer = add_point_cloud_layer(input_path)
    model = build_classify_refine_model(layer)
    model_destination = {model.destinationParameterDefinitions()[0].name(): f"{output_directory}/model.laz"}
    (refined_layer,) = run_and_load(model, {}, model_destination)[1].values()
    features_destination = {"OUTPUT": f"{output_directory}/features.laz"}
    features_layer = run_and_load(create_algorithm("features"), {"INPUT": layer}, features_destination)[1]["OUTPUT"]
    _, layers, log = run_and_load(create_algorithm("classify"), {"INPUT": layer}, {"OUTPUT": TEMPORARY})

    feedback = core.QgsProcessingFeedback()
    feedback.cancel()
    cancelled_values = {"INPUT": layer, "OUTPUT": f"{output_directory}/cancelled.laz"}
    create_algorithm("features").run(cancelled_values, create_context(), feedback)
    return {
        "refined": [refined_layer.pointCount(), list_class_names(refined_layer)],
        "features": [features_layer.pointCount(), features_layer.renderer().attribute()],
        "is_temporary_layer_editable": layers["OUTPUT"].supportsEditing(),
        "log": log,
        "cancelled_log": feedback.textLog(),
    }


def run_delivery_session(directory):
    """Run Audit and Terrain on survey.laz, Classify on a virtual point cloud of the tiles, and with a map layer."""
    layer = add_point_cloud_layer(f"{directory}/survey.laz")
    audit_destinations = {"OUTPUT": TEMPORARY, "REVIEW": TEMPORARY}
    review_layer = run_and_load(create_algorithm("audit"), {"INPUT": layer}, audit_destinations)[1]["REVIEW"]
    rasters = run_and_load(create_algorithm("terrain"), {"INPUT": layer}, {"OUTPUT": TEMPORARY, "DSM": TEMPORARY})[1]

    registry = core.QgsApplication.processingRegistry()
    registry.addProvider(analysis.QgsPdalAlgorithms())
    tile_paths = [f"{directory}/tiles/west.copc.laz", f"{directory}/tiles/east.laz"]
    build_values = {"LAYERS": tile_paths, "OUTPUT": f"{directory}/tiles.vpc"}
    run_and_load(registry.createAlgorithmById("pdal:virtualpointcloud"), build_values, {})
    batch_values = {"INPUT": add_point_cloud_layer(f"{directory}/tiles.vpc", "vpc")}
    batch_layer = run_and_load(create_algorithm("classify"), batch_values, {"OUTPUT": f"{directory}/out.vpc"})[1][
        "OUTPUT"
    ]

    water_layer = core.QgsVectorLayer("Polygon?field=id:integer", "water", "memory")
    water_layer.setCrs(layer.crs())
    for lake_id in (1, 2):
        lake = core.QgsFeature(water_layer.fields())
        lake.setAttributes([lake_id])
        lake.setGeometry(core.QgsGeometry.fromRect(layer.extent().scaled(0.1 * lake_id)))
        water_layer.dataProvider().addFeature(lake)
    water_layer.setSubsetString("id = 2")
    water_values = {"INPUT": layer, "WATER": water_layer, "OUTPUT": f"{directory}/with water.laz"}
    run_and_load(create_algorithm("classify"), water_values, {})
    return {
        "review_feature_count": review_layer.featureCount(),
        "review_renderer": review_layer.renderer().type(),
        "terrain_renderers": {name: raster.renderer().type() for name, raster in rasters.items()},
        "virtual_layer": [batch_layer.providerType(), batch_layer.pointCount()],
        "virtual_class_names": list_class_names(batch_layer),
    }


def create_wrappers(algorithm, dialog):
    """Create the widgets of an algorithm's parameters, as its dialog does."""
    from processing.gui.wrappers import WidgetWrapperFactory

    context = create_context()
    wrappers = {}
    for parameter in algorithm.parameterDefinitions():
        wrapper = WidgetWrapperFactory.create_wrapper(parameter, dialog)
        wrapper.createWrappedWidget(context).setParent(dialog)
        wrappers[parameter.name()] = wrapper
    for wrapper in wrappers.values():
        wrapper.postInitialize(list(wrappers.values()))
    return wrappers


def open_batch_and_designer_dialogs(algorithm):
    """Return the value of MODEL in the batch dialog and in the model designer's."""
    from processing.core.ProcessingConfig import ProcessingConfig
    from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
    from processing.modeler.ModelerParametersDialog import ModelerParametersDialog

    ProcessingConfig.initialize()
    batch_dialog = BatchAlgorithmDialog(algorithm)
    batch_panel = batch_dialog.mainWidget()
    batch_wrapper = batch_panel.wrappers[0][batch_panel.parameter_to_column["MODEL"]]
    model = core.QgsProcessingModelAlgorithm()
    designer_dialog = ModelerParametersDialog(algorithm, model)
    child = designer_dialog.createAlgorithm()
    return [batch_wrapper.parameterValue(), child.parameterSources()["MODEL"][0].staticValue()]


def inspect_dialogs():
    """Search the Toolbox, and use the lists of the Classify dialog."""
    toolbox = gui.QgsProcessingToolboxProxyModel()
    toolbox.setFilterString("lidar")
    provider_names = [toolbox.data(toolbox.index(row, 0)) for row in range(toolbox.rowCount())]
    algorithms = core.QgsApplication.processingRegistry().providerById("pointprior").algorithms()
    dialog = QtWidgets.QDialog()
    for algorithm in algorithms:
        create_wrappers(algorithm, dialog)

    classify = create_algorithm("classify")
    wrappers = create_wrappers(classify, dialog)
    knowledge_box = wrappers["KNOWLEDGE"].wrappedWidget()
    class_menu = wrappers["LOCK"].wrappedWidget().findChild(QtWidgets.QMenu)
    choices_by_model = {}
    for model in ("hessigheim", "default"):
        wrappers["MODEL"].setParameterValue(model, create_context())
        choices_by_model[model] = {
            "knowledge": [knowledge_box.itemData(index) for index in range(knowledge_box.count())],
            "classes": [action.text() for action in class_menu.actions()],
        }
    for action in class_menu.actions():
        if action.text().endswith(("ground", "water")):
            action.trigger()
    return {
        "models_in_other_dialogs": open_batch_and_designer_dialogs(classify),
        "found_providers": provider_names,
        "algorithms": {algorithm.name(): not algorithm.icon().pixmap(16).isNull() for algorithm in algorithms},
        "help_url": classify.helpUrl(),
        "choices_by_model": choices_by_model,
        "lock": wrappers["LOCK"].parameterValue(),
    }


def start_qgis():
    """Return the application and the loaded plugin."""
    import pointprior_qgis

    application = core.QgsApplication([], True)
    application.initQgis()
    plugin = pointprior_qgis.classFactory(None)
    plugin.initGui()
    return application, plugin


if __name__ == "__main__":
    application, plugin = start_qgis()
    result = globals()[sys.argv[1]](*sys.argv[2:])
    plugin.unload()
    sys.stdout.write(json.dumps(result) + "\n")
    sys.stdout.flush()
    os._exit(0)  # QGIS may crash while Python destroys its objects.
