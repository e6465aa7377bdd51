sources += files(
  'census_report.c', 'costs_report.c', 'costs_source.c', 'errors_report.c', 'haskell_report.c',
  'holders_report.c', 'html.c', 'html_charts.c', 'html_costs.c', 'html_findings.c',
  'html_holders.c', 'html_profile.c', 'html_tables.c', 'html_writer.c', 'json.c', 'labels.c',
  'leaks_text.c', 'listing.c', 'names_json.c', 'names_text.c', 'object_text.c', 'page.c',
  'process_tree.c', 'recording_json.c', 'resident_report.c', 'series_report.c', 'shares_report.c',
  'snapshot_page.c', 'snapshot_report.c', 'source.c', 'stack_json.c', 'stack_text.c', 'summary.c',
  'suppressions_report.c', 'text.c', 'top_text.c', 'usage_report.c', 'why_report.c',
)
subdir('html')
