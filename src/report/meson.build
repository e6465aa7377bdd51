sources += files('json.c')
sources += files('labels.c', 'leaks_text.c', 'page.c', 'source.c', 'stack_text.c', 'summary.c',
                 'text.c', 'top_text.c')
sources += files('listing.c', 'recording_json.c', 'stack_json.c')
sources += files('names_json.c', 'names_text.c')
