echo "export STAGE=test" >> ~/.profile
