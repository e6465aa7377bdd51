sources += files('json.c')
sources += files('labels.c', 'leaks_text.c', 'page.c', 'source.c', 'stack_text.c', 'summary.c',
                 'text.c', 'top_text.c')
sources += files('listing.c', 'recording_json.c', 'stack_json.c')
sources += files('names_json.c', 'names_text.c')
sources += files('census_report.c', 'haskell_report.c', 'holders_report.c', 'snapshot_page.c',
                 'snapshot_report.c', 'why_report.c')
sources += files('object_text.c')
sources += files('series_report.c')
sources += files('resident_report.c')
sources += files('process_tree.c')
sources += files('html.c', 'html_charts.c', 'html_holders.c', 'html_profile.c', 'html_tables.c',
                 'html_writer.c')
subdir('html')
sources += files('costs_report.c', 'costs_source.c')
sources += files('shares_report.c', 'suppressions_report.c')
sources += files('errors_report.c', 'usage_report.c')
