"""Link prediction: fitting, predicting, explaining, completing and adding."""
