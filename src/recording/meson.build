sources += files('recording.c')
