sources += files(
  'findings/crash_report.c', 'findings/detail_report.c',
  'costs/costs_report.c', 'costs/costs_source.c', 'costs/events_report.c',
  'findings/errors_report.c', 'findings/leaks_text.c', 'findings/suppressions_report.c',
  'findings/requests_text.c', 'findings/storage_report.c',
  'findings/uninitialised_report.c', 'findings/usage_report.c',
  'html/html.c', 'html/html_charts.c', 'html/html_costs.c', 'html/html_findings.c',
  'html/html_holders.c', 'html/html_profile.c', 'html/html_tables.c', 'html/html_writer.c',
  'json.c', 'labels.c', 'page.c',
  'profile/process_tree.c', 'profile/recording_json.c',
  'profile/resident_report.c', 'profile/shares_report.c', 'profile/summary.c', 'profile/top_text.c',
  'snapshot/census_report.c', 'snapshot/haskell_report.c', 'snapshot/holders_report.c',
  'snapshot/object_text.c', 'snapshot/series_report.c', 'snapshot/snapshot_page.c',
  'snapshot/snapshot_report.c', 'snapshot/why_report.c',
  'snapshot/value_text.c',
  'source.c', 'stack_json.c', 'stack_text.c', 'text.c',
)
subdir('html/page')
