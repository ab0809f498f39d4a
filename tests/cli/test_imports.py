import graphlib

import grimp


def test_the_modules_of_the_command_line_import_each_other_in_no_circle():
    graph = grimp.build_graph("h5studio", cache_dir=None)
    modules = graph.find_descendants("h5studio.cli")
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("h5studio.cli.commands") < order.index("h5studio.cli.group")
