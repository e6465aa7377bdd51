data = get_option('datadir')
install_data('dowse.bash', rename: 'dowse', install_dir: data / 'bash-completion/completions')
install_data('_dowse', install_dir: data / 'zsh/site-functions')
install_data('../LICENSE', '../README.md', install_dir: data / 'doc/dowse')
install_subdir('../docs', install_dir: data / 'doc/dowse')
install_headers('../include/dowse.h')
meson.add_install_script(import('python').find_installation(), files('manual.py'),
                         dowse.full_path(), get_option('mandir'))
