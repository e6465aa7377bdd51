# Debian's libjs-chart.js and node-d3-hierarchy.
page_libraries = files('/usr/share/javascript/chart.js/chart.min.js',
                       '/usr/share/nodejs/d3-hierarchy/dist/d3-hierarchy.min.js')
page_scripts = files('data.js', 'text.js', 'state.js', 'elements.js', 'table.js', 'stack.js',
                     'chart.js', 'time.js', 'flame_tree.js', 'flame.js', 'sites.js', 'leaks.js',
                     'holders.js', 'census.js', 'compare.js', 'findings.js', 'costs.js',
                     'summary.js', 'main.js')

embed = find_program(meson.project_source_root() / 'tools/embed')
foreach name, inputs : {'html_style': files('style.css'),
                        'html_scripts': page_libraries + page_scripts}
  sources += custom_target(input: inputs, output: name + '.c', capture: true,
                           command: [embed, name, '@INPUT@'])
endforeach
